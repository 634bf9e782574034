"""Meta-World's MT10 tasks, from pixels and a sentence."""

"""Recipes: typed YAML that says what to train, on what, and how to evaluate it."""

"""Action heads. Each turns one condition into a chunk of scaled actions."""

"""Action heads. Each turns a condition and noise into a chunk of normalised actions."""

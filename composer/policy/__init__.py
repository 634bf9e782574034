"""The policy: its model, its input spec, its normaliser and its stored form."""

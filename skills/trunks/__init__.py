"""What heads are built on: networks from a chunk, a noise level and a condition to a chunk."""

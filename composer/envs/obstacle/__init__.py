"""A point that must pass an obstacle on one side or the other. Averaging the two fails."""

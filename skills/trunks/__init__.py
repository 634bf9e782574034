"""What heads are built on: networks from a chunk, a noise level and a condition to a chunk.

The level runs from 0 to 1. It is given once for the chunk, or to the transformer for each action.
"""

LEVEL_WIDTH = 16

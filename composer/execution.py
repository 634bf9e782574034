"""Turns predicted chunks into one action a step. It knows nothing of the head that made them."""

from collections import deque

import numpy as np

from composer.recipe.model import Execution


class Executor:
    """Runs the start of each chunk (receding horizon), or averages all chunks (ensembling)."""

    def __init__(self, settings: Execution) -> None:
        self.decay = settings.ensemble
        self.period = settings.execute if self.decay is None else 1
        self.chunks: deque[tuple[int, np.ndarray]] = deque()
        """Oldest first, each with the step at which it was planned."""

    def wait(self, time: int) -> int:
        """The steps until the next chunk is needed."""
        return self.chunks[-1][0] + self.period - time if self.chunks else 0

    def add(self, time: int, chunk: np.ndarray) -> None:
        while self.chunks and (self.decay is None or self.chunks[0][0] + len(chunk) <= time):
            self.chunks.popleft()
        self.chunks.append((time, chunk))

    def action(self, time: int) -> np.ndarray:
        predictions = np.stack([chunk[time - start] for start, chunk in self.chunks])
        exponents = -(self.decay or 0) * np.arange(len(predictions))
        weights = np.exp(exponents - exponents.max())
        return np.average(predictions, 0, weights).astype(predictions.dtype)

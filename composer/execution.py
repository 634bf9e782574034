"""Turns predicted chunks into one action a beat. It knows nothing of the head that made them."""

from collections import deque
from typing import NamedTuple

import numpy as np

from composer.recipe.model import Execution


class Chunk(NamedTuple):
    first_beat: int
    actions: np.ndarray
    planned_at: int


class Executor:
    """Runs the start of each chunk (receding horizon), or averages all chunks (ensembling)."""

    def __init__(self, settings: Execution) -> None:
        self.decay = settings.ensemble
        self.period = settings.execute if self.decay is None else 1
        self.chunks: deque[Chunk] = deque()
        """Oldest first."""

    @property
    def earlier_steps(self) -> tuple[int, ...]:
        """At which the chunks before the newest were planned."""
        return tuple(chunk.planned_at for chunk in self.chunks)[:-1]

    def wait(self, beat: int) -> int:
        """The beats until the next chunk is to be planned."""
        return self.chunks[-1].first_beat + self.period - beat if self.chunks else 0

    def add(self, beat: int, actions: np.ndarray, planned_at: int) -> None:
        while self.chunks and (
            self.decay is None or self.chunks[0].first_beat + len(actions) <= beat
        ):
            self.chunks.popleft()
        self.chunks.append(Chunk(beat, actions, planned_at))

    def rest(self, beat: int) -> np.ndarray:
        """Of the newest chunk."""
        return self.chunks[-1].actions[beat - self.chunks[-1].first_beat :]

    def action(self, beat: int) -> np.ndarray:
        predictions = np.stack([actions[beat - first] for first, actions, _ in self.chunks])
        exponents = -(self.decay or 0) * np.arange(len(predictions))
        weights = np.exp(exponents - exponents.max())
        return np.average(predictions, 0, weights).astype(predictions.dtype)

"""Executes action chunks: turns them into one action for each policy step."""

from collections import deque
from typing import NamedTuple

import numpy as np

from composer.recipe.execution import Execution


class Chunk(NamedTuple):
    first_policy_step: int
    actions: np.ndarray
    planned_at: int


class Executor:
    """Runs the start of each chunk (receding horizon), or averages all chunks (ensembling)."""

    def __init__(self, settings: Execution, horizon: int) -> None:
        self.decay = settings.ensemble
        self.period = min(settings.execute, horizon - settings.delay) if self.decay is None else 1
        self.chunks: deque[Chunk] = deque()
        """Oldest first."""

    @property
    def earlier_steps(self) -> tuple[int, ...]:
        """At which the chunks before the newest were planned."""
        return tuple(chunk.planned_at for chunk in self.chunks)[:-1]

    def wait(self, policy_step: int) -> int:
        """The policy steps until the next chunk is to be planned."""
        return self.chunks[-1].first_policy_step + self.period - policy_step if self.chunks else 0

    def add(self, policy_step: int, actions: np.ndarray, planned_at: int) -> None:
        while self.chunks and (
            self.decay is None or self.chunks[0].first_policy_step + len(actions) <= policy_step
        ):
            self.chunks.popleft()
        self.chunks.append(Chunk(policy_step, actions, planned_at))

    def rest(self, policy_step: int) -> np.ndarray:
        """Of the newest chunk."""
        return self.chunks[-1].actions[policy_step - self.chunks[-1].first_policy_step :]

    def action(self, policy_step: int) -> np.ndarray:
        if len(self.chunks) == 1:
            return self.rest(policy_step)[0]
        rests = (actions[policy_step - first :] for first, actions, _ in self.chunks)
        predictions = np.stack([rest[0] for rest in rests if len(rest)])
        exponents = -(self.decay or 0) * np.arange(len(predictions))
        weights = np.exp(exponents - exponents.max())
        return np.average(predictions, 0, weights).astype(predictions.dtype)

"""A sample of the demonstrations' chunks, from which skills are found."""

from typing import NamedTuple

import numpy as np
import torch

from composer.data.angles import shortest
from composer.data.cache import FrameCache
from composer.data.pauses import brisk_pace
from composer.policy.motions import motions_of
from composer.policy.spec import Spec
from composer.policy.vocabulary import Direction, Vocabulary
from skills.motions import Chunks

WINDOWS = 5000
PERSISTS, RESTLESS = 0.1, 0.25
"""A column is only tremor or noise if its steps correlate less than the first number with the next
ones, and it changes in more than that share of them."""

Named = dict[str, Direction]


class Sample(NamedTuple):
    chunks: Chunks
    travel: np.ndarray
    """How far each column of the state moves in one step of each chunk."""
    first_action: np.ndarray
    """With which episodes usually begin."""

    def motion(self, vocabulary: Vocabulary) -> np.ndarray:
        return motions_of(vocabulary).of(self.chunks).double().numpy()

    def is_noise(self, vocabulary: Vocabulary) -> np.ndarray:
        """For each column of the action."""
        actions, valid, _, state = self.chunks
        if actions.shape[1] < 2:
            return np.zeros(actions.shape[2], bool)
        following = Chunks(actions[:, 1:2], valid[:, 1:2], actions[:, 0], state)
        first, second = (
            motions_of(vocabulary).of(step)[:, : actions.shape[2]].double().numpy()
            for step in (self.chunks.first(1), following)
        )
        is_erratic = (first * second).mean(0) < PERSISTS * np.square(first).mean(0)
        return is_erratic & ((first != 0).mean(0) > RESTLESS)


def sample_of(frames: FrameCache, spec: Spec, steps: int) -> Sample:
    windows = frames.sampler([0]).draw(0, WINDOWS, steps + 1)
    rows, valid = windows.rows, windows.valid
    state = frames.state[rows[:, 0]]
    parts = (frames.action[rows[:, :-1]], valid[:, :-1], frames.action[windows.before], state)
    travel = shortest(frames.state[rows[:, -1]].astype(np.float64) - state, spec.state_periods)
    travel /= valid[:, 1:].sum(1, keepdims=True).clip(min=1)
    first_action = np.median(frames.action[frames.first_rows], 0)
    return Sample(Chunks(*map(torch.from_numpy, parts)), travel, first_action)


def per_pace(motion: np.ndarray) -> np.ndarray:
    """The factors that bring each column's brisk pace to 1. They are 0 for one that never moves."""
    pace = brisk_pace(np.abs(motion))
    return np.divide(1, pace, out=np.zeros_like(pace), where=pace > 0)


def rounded(value: float) -> float:
    """A vocabulary is part of a checkpoint's name, which a machine's rounding must not change."""
    return float(f"{value:.4g}")


def direction(weights: dict[int, float], is_signed: bool = True) -> Direction:
    pairs = tuple((int(column), rounded(weight)) for column, weight in weights.items())
    return Direction(weights=pairs, is_signed=is_signed)

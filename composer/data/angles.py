"""Finds the columns that hold angles which wrap, so that a wrap is not taken for a motion."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

PERIODS = (2 * math.pi, 360.0)
NEARLY_ALL = 0.97
"""A column that wraps reaches both ends of its period, to within this share."""
MOST_LEAPS = 0.01
"""The share of an angle's steps that may be over a quarter turn. Noise has many more."""


def wrap_periods(episodes: Sequence[np.ndarray]) -> dict[int, float]:
    """The period of each column that wraps, in radians or degrees. Episodes are time x columns."""
    values = np.concatenate(episodes).astype(np.float64)
    steps = np.concatenate([np.diff(episode.astype(np.float64), axis=0) for episode in episodes])
    return {
        column: period
        for column in range(values.shape[1])
        for period in PERIODS
        if _wraps(values[:, column], steps[:, column], period)
    }


def wrap(difference: Any, period: Any) -> Any:
    """The shortest way round, for arrays and tensors."""
    return (difference + period / 2) % period - period / 2


def shortest(differences: np.ndarray, periods: Mapping[int, float]) -> np.ndarray:
    """A copy in which each angle's column goes the shortest way round."""
    differences = differences.copy()
    for column, period in periods.items():
        differences[..., column] = wrap(differences[..., column], period)
    return differences


def around_mean(values: np.ndarray, periods: Mapping[int, float]) -> np.ndarray:
    """A copy of rows x columns, in which each angle lies within half a turn of its mean."""
    values = values.copy()
    for column, period in periods.items():
        radian = period / (2 * math.pi)
        mean = radian * np.angle(np.exp(1j * values[:, column] / radian).mean())
        values[:, column] = mean + wrap(values[:, column] - mean, period)
    return values


def _wraps(values: np.ndarray, steps: np.ndarray, period: float) -> bool:
    low, high, slack = values.min(), values.max(), (1 - NEARLY_ALL) * period
    if not any(abs(low - start) + abs(high - start - period) < slack for start in (0, -period / 2)):
        return False
    leaps = np.abs(wrap(steps, period)) > period / 4
    crosses = (np.abs(steps) > 0.75 * period).any()
    # Each episode may also stay on its own side of the wrap.
    keeps_to_the_ends = np.diff(np.sort(values)).max() > period / 2
    return bool(leaps.sum() <= MOST_LEAPS * len(steps) and (crosses or keeps_to_the_ends))

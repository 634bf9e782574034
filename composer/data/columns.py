"""Measures the columns of states and actions, in ways that do not depend on their units."""

from contextlib import suppress

import numpy as np

from composer.data.angles import shortest, wrap_periods
from composer.data.dataset import KINDS, Dataset, Kind, Unreadable

ROUNDING = 1e-5
"""A column that varies by less than this share of its size is constant, in any unit."""
SMOOTH, NOISY = 0.5, 1.3
"""A motion's `roughness` is under the first, and that of a sensor's noise over the second."""
EPISODES, FRAMES = 32, 1000
"""The size of a sample: how many episodes, and how many frames of each at most."""


def is_constant(least: np.ndarray, most: np.ndarray) -> np.ndarray:
    return most - least <= ROUNDING * np.maximum(np.abs(least), np.abs(most))


def roughness(episodes: list[np.ndarray]) -> np.ndarray:
    """Each column's variance of steps over that of values: 2 for white noise, as for a constant."""
    steps = np.concatenate([np.diff(values, axis=0) for values in episodes])
    spread = np.concatenate([values - values.mean(0) for values in episodes]).var(0)
    values = np.concatenate(episodes)
    varies = ~is_constant(values.min(0), values.max(0)) & (spread > 0)
    return np.divide(steps.var(0), spread, out=np.full(len(spread), 2.0), where=varies)


def unwrapped(values: np.ndarray) -> np.ndarray:
    """One episode's columns, in which each angle goes on past its wrap."""
    steps = shortest(np.diff(values.astype(np.float64), axis=0), wrap_periods([values]))
    return np.vstack([values[:1], steps]).cumsum(0)


def sampled_vectors(dataset: Dataset) -> dict[Kind, list[np.ndarray]]:
    """The `state` and the `action` of some sound episodes, each as time x columns."""
    found: dict[Kind, list[np.ndarray]] = {kind: [] for kind in KINDS}
    blind = dataset.with_cameras(())
    example = blind.example()
    for episode in blind.sample(EPISODES):
        with suppress(Unreadable):  # Faults are named when the frames are checked.
            frames = list(blind.frames(episode.span.ids[:FRAMES]))
            if len(frames) > 1 and all(
                frame[kind].shape == example[kind].shape and np.isfinite(frame[kind]).all()
                for frame in frames
                for kind in KINDS
            ):
                for kind in KINDS:
                    found[kind].append(np.array([frame[kind] for frame in frames], np.float64))
    return found


def correlations(values: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Of one column with each of several. It is 0 where either is constant."""
    return standardized(values) @ standardized(columns) / len(values)


def standardized(values: np.ndarray) -> np.ndarray:
    deviation = values.std(0)
    return (values - values.mean(0)) / np.where(deviation > 0, deviation, 1)

"""Draws windows of frames that never cross the end of an episode."""

from copy import copy
from typing import NamedTuple

import numpy as np


class Windows(NamedTuple):
    """Cache rows around some drawn frames."""

    episode: np.ndarray
    rows: np.ndarray
    """Batch x length, from the drawn frame on. Past the episode's end, its last row repeats."""
    valid: np.ndarray
    before: np.ndarray
    """The row before the drawn one, or itself at an episode's start."""
    elapsed: np.ndarray
    """The share of the episode that has passed."""


class Sampler:
    """A batch depends on the seed and the step alone, so a resumed run sees the same."""

    def __init__(
        self,
        first_rows: np.ndarray,
        lengths: np.ndarray,
        seed: list[int],
        weights: np.ndarray | float = 1.0,
    ) -> None:
        """`weights` say how likely a frame of each episode is."""
        self.first_rows, self.lengths, self.seed = first_rows, lengths, seed
        self.weights, self.ends = weights, (lengths * weights).cumsum()
        self._skipped = np.zeros(0, int)
        """For each row that is left out, how many rows before it are kept."""
        self._pool: np.ndarray | None = None
        """If only some frames are drawn: the episode and the step of each."""

    def without(self, rows: np.ndarray) -> "Sampler":
        """A sampler whose windows jump over these rows, which are in order."""
        first, stop = (
            edge - rows.searchsorted(edge)
            for edge in (self.first_rows, self.first_rows + self.lengths)
        )
        sampler = Sampler(first, stop - first, self.seed, self.weights)
        sampler._skipped = rows - np.arange(len(rows))
        return sampler

    def thinned(self, count: int) -> "Sampler":
        """A sampler that draws among `count` frames, spread evenly by the episodes' weights."""
        if count >= self.lengths.sum():
            return self
        places = self.ends[-1] * (np.arange(count) + 0.5) / count
        episode = self.ends.searchsorted(places)
        left = (self.ends[episode] - places) / np.diff(self.ends, prepend=0)[episode]
        last = self.lengths[episode] - 1
        sampler = copy(self)
        sampler._pool = np.stack([episode, (last - (left * (last + 1)).astype(int)).clip(0)])
        return sampler

    def draw(self, step: int, batch_size: int, length: int) -> Windows:
        rng = np.random.default_rng([*self.seed, step])
        if self._pool is not None:
            episode, start = rng.choice(self._pool, batch_size, axis=1)
            return self._windows(episode, start, length)
        episode = self.ends.searchsorted(self.ends[-1] * rng.random(batch_size))
        return self._windows(episode, rng.integers(self.lengths[episode]), length)

    def every(self, length: int) -> Windows:
        """All the windows that `draw` can give."""
        if self._pool is not None:
            return self._windows(self._pool[0], self._pool[1], length)
        episode = np.repeat(np.arange(len(self.lengths)), self.lengths)
        before = (self.lengths.cumsum() - self.lengths)[episode]
        return self._windows(episode, np.arange(len(episode)) - before, length)

    def _windows(self, episode: np.ndarray, start: np.ndarray, length: int) -> Windows:
        first, frames = self.first_rows[episode], self.lengths[episode]
        steps = start[:, None] + np.arange(length)
        rows = first[:, None] + np.minimum(steps, frames[:, None] - 1)
        before, elapsed = first + np.maximum(start - 1, 0), (start / frames).astype(np.float32)
        return Windows(
            episode, self._real(rows), steps < frames[:, None], self._real(before), elapsed
        )

    def past(
        self, windows: Windows, count: int, stride: np.ndarray | int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rows before each drawn one, newest first, and which of them its episode has."""
        drawn = windows.rows[:, :1]
        skipped = (self._skipped + np.arange(len(self._skipped))).searchsorted(drawn)
        rows = drawn - skipped - stride * np.arange(1, count + 1)
        first = self.first_rows[windows.episode, None]
        return self._real(np.maximum(rows, first)), rows >= first

    def waypoints(self, episode: np.ndarray, count: int) -> np.ndarray:
        """The rows that cut each episode into `count` equal parts, its last row included."""
        shares = np.arange(1, count + 1) / count
        steps = (self.lengths[episode, None] - 1) * shares
        return self._real(self.first_rows[episode, None] + steps.round().astype(int))

    def elsewhere(self, windows: Windows, rng: np.random.Generator) -> np.ndarray:
        """For each window, the row at which a random episode has come as far."""
        episode = rng.integers(len(self.lengths), size=len(windows.episode))
        steps = (windows.elapsed * self.lengths[episode]).round().astype(int)
        return self._real(self.first_rows[episode] + np.minimum(steps, self.lengths[episode] - 1))

    def _real(self, kept: np.ndarray) -> np.ndarray:
        """The cache's rows, from their numbers among those that are kept."""
        return kept + self._skipped.searchsorted(kept, side="right")

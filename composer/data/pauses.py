"""Finds the pauses in demonstrations, which training leaves out.

A policy that imitates a pause sees the same observation again afterwards, and so pauses for good.
A pause stays in if it ends the episode, or for as long as the scene changes during it: then the
demonstrator has finished, or is waiting for something.
"""

from bisect import bisect_left
from collections.abc import Mapping

import numpy as np

from composer.data.angles import shortest
from composer.data.cache import FrameCache

AT_REST = 0.05
"""A column is at rest while it moves less than this share of its brisk pace."""
BRISK = 0.95
"""The quantile of a column's motion that counts as its brisk pace."""
NOISE = 0.5
"""A column is only noise if one step changes it by more than this share of its deviation."""
CHANGED_LEVELS, CHANGED_SHARE = 32, 0.002
"""A scene has changed if this share of a camera's pixels differs by so many of 255 levels."""


def paused_rows(frames: FrameCache, periods: Mapping[int, float], least: int) -> np.ndarray:
    """The cache's rows in pauses of `least` frames or more, in order.

    `periods` are those of the angles among the state's columns followed by the action's.
    """
    least = max(least, 2)

    def motion(rows: np.ndarray, steps: int) -> np.ndarray:
        now, later = (np.hstack([frames.state[r], frames.action[r]]) for r in (rows, rows + steps))
        return np.abs(shortest(later - now, periods))

    windows = frames.sampler([0]).draw(0, 20_000, least + 1)
    if not len(drawn := windows.rows[windows.valid[:, -1], 0]):
        return np.zeros(0, int)
    values = np.hstack([frames.state[drawn], frames.action[drawn]])
    deviation = shortest(values - values[0], periods).std(0)
    pace = brisk_pace(motion(drawn, least))
    is_noise = np.median(motion(drawn, 1), 0) > NOISE * deviation
    if is_noise.all():
        return np.zeros(0, int)
    allowed = np.where(is_noise, np.inf, AT_REST * pace)

    paused = [np.zeros(0, int)]
    for first, length in zip(frames.first_rows, frames.lengths, strict=True):
        rows = np.arange(first, first + length - least)
        rests = np.all([(motion(rows, n) <= allowed).all(1) for n in (least // 2, least)], 0)
        edges = np.flatnonzero(np.diff(rests, prepend=False, append=False)).reshape(-1, 2)
        for start, stop in edges[edges[:, 1] < len(rows)].tolist():
            last = first + stop - 1 + least  # The motion resumes from this frame, which is kept.
            paused.append(_while_unchanged(frames, range(first + start, last)))
    return np.unique(np.concatenate(paused))


def brisk_pace(moves: np.ndarray) -> np.ndarray:
    """Of each column. A gripper is seldom in motion, so its pace is taken from its largest move."""
    return np.maximum(np.quantile(moves, BRISK, axis=0), moves.max(0) / 4)


def _while_unchanged(frames: FrameCache, pause: range) -> np.ndarray:
    """The last part of a pause, from the time when the scene looks as it does at the end."""

    def is_unchanged(row: int) -> bool:
        for camera in frames.image_shapes:
            then, end = frames.images(camera, np.array([row, pause.stop])).astype(np.int16)
            if (np.abs(then - end).max(-1) > CHANGED_LEVELS).mean() > CHANGED_SHARE:
                return False
        return True

    return np.array(pause[bisect_left(pause, True, key=is_unchanged) :], int)

"""Places the slots' labels beside an image, each with a line to a point inside its own object."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from composer.trace.slots import NO_SLOT

LEAST_ROWS = 9
"""Places on each side. More keep the lines level, and fewer leave room for larger text."""
DEEPEST = 6
"""In pixels. A point this far from an object's edge is plainly inside it."""


class Callout(NamedTuple):
    """Positions are shares of the image's width and height."""

    slot: int
    point: tuple[float, float]
    """Inside the object."""
    label: tuple[float, float]
    """On the image's left or right edge. The text stands outside."""
    room: float
    """The height that the text may take."""


def callouts(owners: np.ndarray) -> list[Callout]:
    """One for each slot that owns a pixel. No two share a place.

    The lines have the least total length, so none cross: two that did could be swapped for shorter.
    """
    points = _inner_points(owners)
    rows = max(LEAST_ROWS, -(-len(points) // 2))
    places = [(side, (row + 0.5) / rows) for side in (0.0, 1.0) for row in range(rows)]
    gaps = np.reshape(list(points.values()), (-1, 1, 2)) - np.array(places)
    _, given = linear_sum_assignment(np.linalg.norm(gaps, axis=-1))
    return [
        Callout(slot, point, places[place], 1 / rows)
        for (slot, point), place in zip(points.items(), given, strict=True)
    ]


def _inner_points(owners: np.ndarray) -> dict[int, tuple[float, float]]:
    """For each slot a pixel far from its edge. The centre of a bent arm or a bowl lies outside."""
    depth, core = np.zeros(owners.shape, np.uint8), owners
    for _ in range(DEEPEST):
        around = np.pad(core, 1, constant_values=NO_SLOT)
        sides = around[:-2, 1:-1], around[2:, 1:-1], around[1:-1, :-2], around[1:-1, 2:]
        core = np.where(np.all([side == core for side in sides], 0), core, NO_SLOT)
        depth += core != NO_SLOT
    points = {}
    for slot in np.unique(owners[owners != NO_SLOT]).tolist():
        own = owners == slot
        deepest = np.argwhere(own & (depth == depth[own].max()))
        middle = deepest[np.square(deepest - deepest.mean(0)).sum(1).argmin()]
        y, x = ((middle + 0.5) / owners.shape).tolist()
        points[slot] = x, y
    return points

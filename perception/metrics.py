"""Measures slots against true object masks, which training never sees."""

import numpy as np
from jaxtyping import Bool, Float

OWNS = 0.3
"""A pixel belongs to the slot with the largest mask there, if that exceeds this."""
STANDS_FOR = 0.25
"""The IoU from which a slot stands for an object."""


def owners(masks: Float[np.ndarray, "slots height width"]) -> Bool[np.ndarray, "slots height width"]:
    slot = np.arange(len(masks))[:, None, None]
    return (masks.argmax(0) == slot) & (masks > OWNS)


def ious(
    masks: Float[np.ndarray, "slots height width"], objects: Bool[np.ndarray, "objects height width"]
) -> Float[np.ndarray, "objects slots"]:
    owned, true = (m.reshape(len(m), -1).astype(np.float32) for m in (owners(masks), objects))
    overlap = true @ owned.T
    return overlap / np.maximum(true.sum(-1)[:, None] + owned.sum(-1) - overlap, 1)

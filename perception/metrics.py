"""Measures slots against true object masks, which training never sees."""

import numpy as np
import torch
from jaxtyping import Bool, Float

Masks = Float[np.ndarray, "slots height width"]
Objects = Bool[np.ndarray, "objects height width"]

OWNS = 0.3
"""A pixel belongs to the slot with the largest mask there, if that exceeds this."""
STANDS_FOR = 0.25
"""The IoU from which a slot stands for an object."""


def owners(masks: Masks) -> Bool[np.ndarray, "slots height width"]:
    """Turns soft masks into hard ones, which give each pixel to at most one slot."""
    return (masks == masks.max(0, initial=0)) & (masks > OWNS)


def ious(masks: Masks, objects: Objects) -> Float[np.ndarray, "objects slots"]:
    """The intersection over union of each true object with each slot's hard mask."""
    owned, true = (torch.from_numpy(m).flatten(1).float() for m in (owners(masks), objects))
    overlap = true @ owned.T
    return (overlap / (true.sum(-1)[:, None] + owned.sum(-1) - overlap).clamp(min=1)).numpy()


def foreground_ari(masks: Masks, objects: Objects) -> float:
    """The adjusted Rand index over the objects' pixels. Unowned pixels form one group."""
    # Only here, since a running policy needs this module, and that one is slow to import.
    from torchmetrics.functional.clustering import adjusted_rand_score

    inside = objects.any(0)
    claims = masks[:, inside]
    found = np.where(claims.max(0) > OWNS, claims.argmax(0), len(masks))
    groups = torch.from_numpy(found), torch.from_numpy(objects[:, inside].argmax(0))
    with torch.sparse.check_sparse_tensor_invariants():  # Torch warns unless told either way.
        return float(adjusted_rand_score(*groups))

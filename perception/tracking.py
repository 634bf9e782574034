"""Keeps each object in the same slot from one frame to the next."""

import numpy as np
import torch
from jaxtyping import Float, Int
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from perception.slots import CENTRE, COLOUR, SIZE, Slots, is_present

NEWCOMER = 0.8
"""Beyond this distance, an object takes a vacant slot rather than another object's."""


def match(
    expected: Slots, found: Slots, position_code: float = 1.0
) -> Int[Tensor, "batch slots 1"]:
    """The order of `found` that puts each object where `expected` has it."""
    both = is_present(expected)[:, :, None] & is_present(found)[:, None]
    cost = (_unlikeness(expected, found, position_code) - NEWCOMER) * both
    orders = [linear_sum_assignment(table)[1] for table in cost.detach().nan_to_num().cpu().numpy()]
    return torch.from_numpy(np.stack(orders)).to(found.device)[..., None]


def aligned(found: Slots, expected: Slots) -> Slots:
    return found.take_along_dim(match(expected, found), dim=1)


def velocity(slots: Slots, frame_before: Slots) -> Slots:
    """Each slot's change over one frame; zero for an object that has just appeared."""
    before = aligned(frame_before, slots)
    return (slots - before) * (is_present(slots) & is_present(before))[..., None]


def origins(slots: Slots, first: Slots) -> Float[Tensor, "batch slots 2"]:
    """Where each slot's object was in a much earlier frame, or else where it is now."""
    unlike = _unlikeness(slots, first, 0.2).masked_fill(~is_present(first)[:, None], torch.inf)
    gap, nearest = unlike.min(-1, keepdim=True)
    earlier = first[..., CENTRE].take_along_dim(nearest, dim=1)
    return torch.where(gap < NEWCOMER / 2, earlier, slots[..., CENTRE])


def _unlikeness(some: Slots, others: Slots, position: float) -> Float[Tensor, "batch some others"]:
    """The distance in colour, in size and, with the weight `position`, in the image."""
    ours, theirs = (
        torch.cat([position * s[..., CENTRE], 0.3 * s[..., SIZE, None], s[..., COLOUR]], -1)
        for s in (some, others)
    )
    return torch.cdist(ours, theirs)

"""Keeps each object in the same slot from one frame to the next."""

from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float, Int
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from perception.dynamics import Dynamics, Memory
from perception.slots import CENTRE, COLOUR, Slots, is_present

NEWCOMER = 0.8
"""Beyond this distance, an object takes a vacant slot rather than another object's."""


def match(expected: Slots, found: Slots) -> Int[Tensor, "batch slots"]:
    """The order of `found` that puts each object where `expected` has it."""
    both = is_present(expected)[:, :, None] & is_present(found)[:, None]
    cost = (_unlikeness(expected, found, motion=1.0) - NEWCOMER) * both
    orders = [linear_sum_assignment(table)[1] for table in cost.detach().cpu().numpy()]
    return torch.from_numpy(np.stack(orders)).to(found.device)


def origins(slots: Slots, first: Slots) -> Float[Tensor, "batch slots 2"]:
    """Where each slot's object was in a much earlier frame, or else where it is now."""
    unlike = _unlikeness(slots, first, motion=0.2).masked_fill(~is_present(first)[:, None], torch.inf)
    gap, nearest = unlike.min(-1, keepdim=True)
    earlier = first[..., CENTRE].take_along_dim(nearest, dim=1)
    return torch.where(gap < NEWCOMER / 2, earlier, slots[..., CENTRE])


def _unlikeness(some: Slots, others: Slots, motion: float) -> Float[Tensor, "batch some others"]:
    """The distance in colour and position; `motion` weighs the position."""
    traits = (torch.cat([motion * s[..., CENTRE], s[..., COLOUR]], -1) for s in (some, others))
    return torch.cdist(*traits)


class Track(NamedTuple):
    """Where the objects are thought to be, between one look and the next."""

    slots: Slots
    previous: Slots
    memory: Memory | None

    @staticmethod
    def seen(found: Slots, before: "Track | None") -> "Track":
        """Takes in slots that are already in this track's order. A hidden object is remembered."""
        if before is None:
            return Track(found, found, None)
        slots = torch.where(is_present(found)[..., None], found, before.slots)
        return Track(slots, slots, before.memory)

    def order(self, found: Slots) -> Int[Tensor, "batch slots"]:
        return match(self.slots, found)

    def advanced(self, dynamics: Dynamics, control: Tensor) -> "Track":
        forecast = dynamics(self.slots, self.previous, control, self.memory)
        return Track(forecast.mean, self.slots, forecast.memory)

"""Keeps each object in the same slot from one frame to the next."""

import numpy as np
import torch
from jaxtyping import Int
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from perception.slots import CENTRE, COLOUR, Slots, is_present

NEWCOMER = 0.8
"""Beyond this distance, an object takes a vacant slot rather than another object's."""


def match(expected: Slots, found: Slots) -> Int[Tensor, "batch slots"]:
    """The order of `found` that puts each object where `expected` has it."""
    traits = [torch.cat([s[..., CENTRE], s[..., COLOUR]], -1).float() for s in (expected, found)]
    both = is_present(expected)[:, :, None] & is_present(found)[:, None]
    cost = (torch.cdist(*traits) - NEWCOMER) * both
    orders = [linear_sum_assignment(table)[1] for table in cost.detach().cpu().numpy()]
    return torch.from_numpy(np.stack(orders)).to(found.device)

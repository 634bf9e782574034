"""Keeps each object in the same slot from one frame to the next."""

from dataclasses import dataclass

import torch
from jaxtyping import Float, Int
from torch import Tensor

from perception.assignment import assign
from perception.slots import CENTRE, SIZE, Slots, columns_of, is_present

NEWCOMER = 0.8
"""An object further than this from every known one is new, and takes an empty slot."""
SIZE_WEIGHT = 0.3
"""The weight of size in the distance. It is low since occlusion changes the visible size."""
ORIGIN_POSITION_WEIGHT = 0.2
"""The weight of position when matching across a whole episode, in which objects move far."""


@dataclass(frozen=True)
class Tracker:
    identity: list[int]
    """The columns of a slot that tell objects apart."""

    def match(
        self, expected: Slots, found: Slots, position_code: float = 1.0
    ) -> Int[Tensor, "batch slots 1"]:
        """The permutation of `found` that puts each object in the slot where `expected` has it."""
        both = is_present(expected)[:, :, None] & is_present(found)[:, None]
        cost = (self._distance(expected, found, position_code) - NEWCOMER) * both
        return assign(cost.detach().nan_to_num())[..., None]

    def aligned(self, found: Slots, expected: Slots) -> Slots:
        """Reorders `found` to match `expected`."""
        return found.take_along_dim(self.match(expected, found), dim=1)

    def followed(self, clip: Float[Tensor, "batch time slots width"]) -> Tensor:
        """Reorders each frame's slots so that an object keeps the slot that it had in the first."""
        frames = [clip[:, 0]]
        for found in clip.unbind(1)[1:]:
            frames.append(self.aligned(found, frames[-1]))
        return torch.stack(frames, 1)

    def velocity(self, slots: Slots, frame_before: Slots) -> Slots:
        """Each slot's change over one frame; zero for an object that has just appeared."""
        before = self.aligned(frame_before, slots)
        return (slots - before) * (is_present(slots) & is_present(before))[..., None]

    def origins(self, slots: Slots, first: Slots) -> Float[Tensor, "batch slots 2"]:
        """Where each slot's object was in a much earlier frame, or else where it is now."""
        distance = self._distance(slots, first, ORIGIN_POSITION_WEIGHT)
        gap, nearest = distance.masked_fill(~is_present(first)[:, None], torch.inf).min(-1, True)
        earlier = first[..., CENTRE].take_along_dim(nearest, dim=1)
        return torch.where(gap < NEWCOMER / 2, earlier, slots[..., CENTRE])

    def _distance(self, some: Slots, others: Slots, position: float) -> Tensor:
        """Pairwise distances in identity, in size and, with the weight `position`, in position."""

        def features(slots: Slots) -> Tensor:
            centre, size = position * slots[..., CENTRE], SIZE_WEIGHT * slots[..., SIZE, None]
            return torch.cat([centre, size, columns_of(slots, self.identity)], -1)

        # Not torch.cdist, which ONNX lacks.
        return (features(some)[:, :, None] - features(others)[:, None]).norm(dim=-1)

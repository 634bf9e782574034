"""Where objects are when the demonstrations end, and how far a slot is from there.

Demonstrators stop when an object is near enough to its goal, so a policy that copies them stops as
short as they did. One that is told where each demonstration ends learns to reach a given pose, and
can then be asked for the middle of all those endings.
"""

import torch
from jaxtyping import Bool, Float
from torch import Tensor, nn

from perception.slots import CENTRE, GEOMETRY, MAGNIFICATION, SIZE, Slots, columns_of, is_present
from perception.tracking import NEWCOMER
from perception.world_model import WorldModel

REACH = 2.5
"""Magnification fades over this many standard deviations of the demonstrations' final poses."""
LEAST_SCATTER = 2e-3
"""A floor on that standard deviation, for demonstrations that all end in exactly one pose."""
USUALLY = 0.9
"""An object must be visible at the end of this share of the demonstrations to have an ending."""
SATURATION = 3.0
"""The mean square of a distance, in those deviations, from which mainly its direction is told."""


class Endings(nn.Module):
    middle: Float[Tensor, "objects width"]
    """Each object's mean final slot. It is zero for an object that ends in different positions."""
    scatter: Float[Tensor, "objects width"]

    def __init__(self, world_model: WorldModel) -> None:
        super().__init__()
        self.pose, self.tracker = list(world_model.extractor.pose), world_model.tracker
        self.aimed = [column for column in self.pose if column not in range(CENTRE.stop, GEOMETRY)]
        """A mask's spread grows with a miss in any direction, so its mean would ask for a miss."""
        slots, width = world_model.count, world_model.slot_width
        self.register_buffer("middle", torch.zeros(slots, width))
        self.register_buffer("scatter", torch.ones(slots, width))

    def fit(self, last: Slots) -> None:
        """Measures the final poses. `last` holds the slots of each demonstration's last frame."""
        last = self.tracker.aligned(last, last[:1].expand_as(last))
        seen = is_present(last)
        values = last.masked_fill(~seen[..., None], torch.nan)
        middle = values.nanmean(0).nan_to_num()
        scatter = (values - middle).square().nanmean(0).sqrt().nan_to_num()
        is_small = scatter[:, CENTRE].norm(dim=-1) < middle[:, SIZE] / MAGNIFICATION / 2
        self.middle.copy_(middle * (is_small & (seen.float().mean(0) > USUALLY))[:, None])
        self.scatter.copy_(scatter.clamp(min=LEAST_SCATTER))

    def remaining(self, slots: Slots, last: Slots | None) -> Float[Tensor, "batch slots aimed"]:
        """How far each slot is from its pose in the `last` frame, or else from its usual ending.

        It is zero for an object that has no usual ending.
        """
        goals = self.middle.expand(len(slots), -1, -1)
        if last is not None:
            last = self.tracker.aligned(last, goals)
            goals = torch.where(is_present(last)[..., None], last, goals)
        gap = columns_of((goals[:, None] - slots[:, :, None]) / self.scatter, self.aimed)
        gap = gap / (gap.square().mean(-1, keepdim=True) + SATURATION).sqrt()
        return (gap * self._is_object(slots)[..., None]).sum(2)

    def magnified(self, slots: Slots, factor: float) -> Slots:
        """For `execution.magnify`: multiplies a small offset from the usual ending by `factor`."""
        miss = (slots[:, :, None] - self.middle)[..., self.pose]
        distance = (miss / self.scatter[:, self.pose]).square().mean(-1)
        gain = (factor - 1) * (-distance / REACH**2).exp() * self._is_object(slots)
        added = (gain[..., None] * miss).sum(2)
        return slots.index_add(-1, torch.tensor(self.pose, device=slots.device), added)

    def _is_object(self, slots: Slots) -> Bool[Tensor, "batch slots objects"]:
        unlike = columns_of(slots[:, :, None] - self.middle, self.tracker.identity).norm(dim=-1)
        return is_present(slots)[..., None] & is_present(self.middle) & (unlike < NEWCOMER / 2)

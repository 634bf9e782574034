"""Exaggerates the last few pixels of error, for `execution.magnify`.

Demonstrations often stop when an object is near enough to its goal, so they never show how to
correct a small miss. The magnifier presents a small miss as a larger one, which they do correct.
"""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from perception.slots import CENTRE, MAGNIFICATION, SIZE, Slots, is_present
from perception.tracking import NEWCOMER
from perception.world_model import WorldModel

REACH = 2.5
"""Magnification fades over this many standard deviations of the demonstrations' final poses."""
LEAST_SCATTER = 2e-3
"""A floor on that standard deviation, for demonstrations that all end in exactly one pose."""
USUALLY = 0.9
"""An object must be visible at the end of this share of the demonstrations to be magnified."""


class Magnifier(nn.Module):
    middle: Float[Tensor, "objects width"]
    """Each object's mean final slot. It is zero for an object that ends in different positions."""
    scatter: Float[Tensor, "objects width"]

    def __init__(self, world_model: WorldModel) -> None:
        super().__init__()
        self.pose, self.tracker = list(world_model.extractor.pose), world_model.tracker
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

    def forward(self, slots: Slots, factor: float) -> Slots:
        """Multiplies a slot's offset from its usual final pose by `factor`, if the offset is
        small."""
        offset = slots[:, :, None] - self.middle
        miss = offset[..., self.pose]
        is_alike = offset[..., self.tracker.identity].norm(dim=-1) < NEWCOMER / 2
        distance = (miss / self.scatter[:, self.pose]).square().mean(-1)
        is_it = is_present(slots)[..., None] & is_present(self.middle) & is_alike
        added = ((factor - 1) * (-distance / REACH**2).exp() * is_it)[..., None] * miss
        return slots.index_add(-1, torch.tensor(self.pose, device=slots.device), added.sum(2))

"""Where objects are when demonstrations end, and a magnifying glass for the last stretch.

Demonstrations often stop when a thing is near enough, so they never show how to mend a small miss.
Shown as a larger one, it is mended in the way that they do show.
"""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from perception.slots import CENTRE, MAGNIFICATION, SIZE, Slots, is_present
from perception.tracking import NEWCOMER
from perception.world_model import WorldModel

REACH = 2.5
"""The glass fades over this many times the scatter of the demonstrations' own ends."""
LEAST_SCATTER = 2e-3
USUALLY = 0.9


class Magnifier(nn.Module):
    middle: Float[Tensor, "objects width"]
    """Zeros for an object that has no one place to end in."""
    scatter: Float[Tensor, "objects width"]

    def __init__(self, world_model: WorldModel) -> None:
        super().__init__()
        self.pose, self.tracker = list(world_model.extractor.pose), world_model.tracker
        slots, width = world_model.count, world_model.slot_width
        self.register_buffer("middle", torch.zeros(slots, width))
        self.register_buffer("scatter", torch.ones(slots, width))

    def fit(self, last: Slots) -> None:
        """`last` has each demonstration's last frame."""
        last = self.tracker.aligned(last, last[:1].expand_as(last))
        seen = is_present(last)
        values = last.masked_fill(~seen[..., None], torch.nan)
        middle = values.nanmean(0).nan_to_num()
        scatter = (values - middle).square().nanmean(0).sqrt().nan_to_num()
        is_small = scatter[:, CENTRE].norm(dim=-1) < middle[:, SIZE] / MAGNIFICATION / 2
        self.middle.copy_(middle * (is_small & (seen.float().mean(0) > USUALLY))[:, None])
        self.scatter.copy_(scatter.clamp(min=LEAST_SCATTER))

    def forward(self, slots: Slots, factor: float) -> Slots:
        """A slot at its end looks `factor` times as far from it. Further away, it is as it was."""
        offset = slots[:, :, None] - self.middle
        miss = offset[..., self.pose]
        is_alike = offset[..., self.tracker.identity].norm(dim=-1) < NEWCOMER / 2
        distance = (miss / self.scatter[:, self.pose]).square().mean(-1)
        is_it = is_present(slots)[..., None] & is_present(self.middle) & is_alike
        added = ((factor - 1) * (-distance / REACH**2).exp() * is_it)[..., None] * miss
        return slots.index_add(-1, torch.tensor(self.pose, device=slots.device), added.sum(2))

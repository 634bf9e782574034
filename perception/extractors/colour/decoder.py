"""Reconstructs pixels from slots, for the reconstruction and next-frame losses."""

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from perception.extractors.colour.readout import COLOUR
from perception.slots import CENTRE, MAGNIFICATION, SPREAD, Slots, is_present


class Decoder(nn.Module):
    """Each slot draws a colour and a mask around its own centre, over the background."""

    def __init__(self, slot_width: int, width: int = 32) -> None:
        super().__init__()
        self.slot = nn.Linear(slot_width - CENTRE.stop, width)
        self.offset = nn.Linear(2, width)
        self.draw = nn.Sequential(
            nn.SiLU(), nn.Linear(width, width), nn.SiLU(), nn.Linear(width, 4)
        )

    def forward(
        self,
        slots: Slots,
        position: Float[Tensor, "batch pixels 2"],
        background: Float[Tensor, "batch pixels 3"],
        nearest: int = 3,
    ) -> Float[Tensor, "batch pixels 3"]:
        """Predicts the colour at each position. To save time, only its `nearest` slots
        contribute."""
        spread = slots[:, None, :, SPREAD].clamp(min=0.1) / MAGNIFICATION
        offset = (position[:, :, None] - slots[:, None, :, CENTRE]) / spread
        distance = offset.square().sum(-1).masked_fill(~is_present(slots)[:, None], 1e4)
        distance, near = distance.topk(min(nearest, slots.shape[1]), largest=False)
        offset = offset.take_along_dim(near[..., None], dim=2).clamp(-4, 4)
        batch = torch.arange(len(slots), device=slots.device)[:, None, None]
        drawn = self.draw(self.slot(slots[..., CENTRE.stop :])[batch, near] + self.offset(offset))
        colour = (slots[..., COLOUR][batch, near] + 1) / 2 + drawn[..., :3] / 4
        masks = F.pad(4 * drawn[..., 3] + 4 - distance, (0, 1)).softmax(-1)
        return (masks[..., None] * torch.cat([colour, background[:, :, None]], 2)).sum(2)

"""Pools a slot's pixels into its geometry, its mean colour and a learned appearance."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from perception.pixels import Features
from perception.slots import (
    CENTRE,
    GEOMETRY,
    MAGNIFICATION,
    SPREAD,
    Attention,
    Slots,
    geometry,
    pooled,
    skews,
)

COLOUR = slice(GEOMETRY, GEOMETRY + 3)
"""The mean colour, from -1 to 1. The learned appearance follows it."""


class SlotReadout(nn.Module):
    def __init__(self, channels: int, appearance: int, skew: bool, values: int = 8) -> None:
        super().__init__()
        self.skew = skew
        self.values = nn.Linear(channels, values)
        self.appearance = nn.Sequential(
            nn.Linear(3 * values, 64), nn.SiLU(), nn.Linear(64, appearance), nn.Tanh()
        )

    def forward(
        self,
        attention: Attention,
        position: Float[Tensor, "batch pixels 2"],
        colour: Float[Tensor, "batch pixels 3"],
        features: Features,
        pixel_area: float,
    ) -> Slots:
        batch, _, rows, columns = features.shape
        x, y = ((position + 1) / 2).unbind(-1)
        column, row = (x * columns).long(), (y * rows).long()
        cell = (torch.arange(batch, device=row.device)[:, None] * rows + row) * columns + column
        grid = self.values(features.permute(0, 2, 3, 1).float()).flatten(0, 2)
        values = grid.index_select(0, cell.flatten()).unflatten(0, cell.shape).mT.contiguous()

        shape, mass = geometry(attention, position, pixel_area), attention.sum(-1, keepdim=True)
        centre, spread = shape[..., CENTRE], shape[..., SPREAD] / MAGNIFICATION
        xy, value = position.mT.contiguous(), pooled(attention, values.mT)
        # How the values lean to either side of the centre is what tells shapes apart.
        leaning = torch.stack([pooled(attention, (values * z).mT) for z in xy.split(1, 1)], -2)
        leaning = (leaning - centre[..., None] * value[..., None, :]) / spread[..., None]
        appearance = self.appearance(torch.cat([value, 4 * leaning.flatten(-2)], -1))

        parts = [shape, 2 * pooled(attention, colour) - 1, appearance]
        if self.skew:
            parts.append(skews(attention, position, shape))
        return torch.cat(parts, -1) * (mass > 1)

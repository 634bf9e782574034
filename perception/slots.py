"""What a slot holds, and how it is read from the pixels that it attends to."""

import torch
from jaxtyping import Bool, Float
from torch import Tensor, nn

from perception.grouping import Attention
from perception.pixels import Features

Slots = Float[Tensor, "*batch slots width"]
"""Laid out as below, then learned appearance. An empty slot is all zeros."""

CENTRE = slice(0, 2)
SPREAD = slice(2, 4)
SLANT = 4
SIZE = 5
COLOUR = slice(6, 9)
"""The mean colour, from -1 to 1."""
LOOKS = slice(2, 9)
"""All of the above but the centre."""
APPEARANCE = slice(9, None)
SKEWS = 4
"""The third moments, with which a slot may end. They tell which way a lopsided thing points."""
MAGNIFICATION = 10.0
"""Brings spread and size, which are small parts of an image, to about 1."""


def is_present(slots: Slots) -> Bool[Tensor, "*batch slots"]:
    return slots[..., SIZE] > 0


class SlotReadout(nn.Module):
    """Sums a slot's pixels up as geometry, mean colour and learned appearance."""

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
        column, row = ((position + 1) / 2 * position.new_tensor([columns, rows])).long().unbind(-1)
        cell = (torch.arange(batch, device=row.device)[:, None] * rows + row) * columns + column
        grid = self.values(features.permute(0, 2, 3, 1).float()).flatten(0, 2)
        values = grid.index_select(0, cell.flatten()).unflatten(0, cell.shape).mT.contiguous()

        mass = attention.sum(-1, keepdim=True)

        def mean(per_pixel: Float[Tensor, "batch things pixels"]) -> Tensor:
            return attention @ per_pixel.mT / (mass + 1e-6)

        xy = position.mT.contiguous()
        x, y = xy.split(1, dim=1)
        centre, value = mean(xy), mean(values)
        spread = ((mean(xy.square()) - centre.square()).clamp(min=0) + 1e-4).sqrt()
        slant = (mean(x * y) - centre.prod(-1, keepdim=True)) / spread.prod(-1, keepdim=True)
        size = (mass * pixel_area + 1e-12).sqrt()
        # How the values lean to either side of the centre is what tells shapes apart.
        leaning = torch.stack([mean(values * x), mean(values * y)], -2)
        leaning = (leaning - centre[..., None] * value[..., None, :]) / spread[..., None]
        appearance = self.appearance(torch.cat([value, 4 * leaning.flatten(-2)], -1))

        geometry = [centre, MAGNIFICATION * spread, slant, MAGNIFICATION * size]
        parts = [*geometry, 2 * mean(colour.mT) - 1, appearance]
        if self.skew:
            radius = spread.norm(dim=-1, keepdim=True)
            across, down = ((xy[:, None] - centre[..., None]) / radius[..., None]).unbind(2)
            cubes = [across**3, across**2 * down, across * down**2, down**3]
            third = torch.stack([(attention * cube).sum(-1) for cube in cubes], -1) / (mass + 1e-6)
            parts.append((4 * third).clamp(-3, 3))
        return torch.cat(parts, -1) * (mass > 1)

"""Slot attention: slots compete for pixels, and each becomes the weighted mean of its own."""

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float
from torch import Tensor, nn

from perception.affinity import KINSHIP

Slots = Float[Tensor, "*batch slots width"]
"""Laid out as below. An empty slot is all zeros."""
Attention = Float[Tensor, "batch slots pixels"]

CENTRE, SPREAD, SLANT, SIZE, COLOUR = slice(0, 2), slice(2, 4), slice(4, 5), slice(5, 6), slice(6, 9)
GEOMETRY, LOOKS = slice(0, 6), slice(6, None)
NAMED_WIDTH = 9
"""The rest of a slot is learned appearance."""
MAGNIFICATION = 10.0
"""Brings spread and size, which are small parts of an image, to about 1."""
CANDIDATES = 256


def is_present(slots: Slots) -> Bool[Tensor, "*batch slots"]:
    return slots[..., SIZE][..., 0] > 0


def attend(
    keys: Float[Tensor, "batch pixels keys"],
    weight: Float[Tensor, "batch pixels"],
    count: int,
    iterations: int,
) -> Attention:
    """Each pixel's share in each slot. `weight` is the chance that the pixel shows an object."""
    stride = max(1, keys.shape[1] // CANDIDATES)
    queries, used = _seed(keys[:, ::stride], weight[:, ::stride], count)
    # One more competitor, with log odds 0, takes the pixels that fit no slot.
    bias = F.pad(torch.where(used, 0.0, -1e4), (0, 1))[..., None]
    for _ in range(iterations):
        odds = F.pad(_kinship(queries, keys), (0, 0, 0, 1)) + bias
        attention = (2 * odds).softmax(dim=1)[:, :-1] * weight[:, None]
        queries = attention @ keys / (attention.sum(-1, keepdim=True) + 1e-6)
    return attention


def _kinship(queries: Tensor, keys: Tensor) -> Tensor:
    lengths = KINSHIP - queries.square().sum(-1)[:, :, None] - keys.square().sum(-1)[:, None]
    return lengths.baddbmm_(queries, keys.mT, alpha=2)


def _seed(keys: Tensor, weight: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Starts each slot at the pixel akin to the most unclaimed others, until none are left."""
    akin = (_kinship(keys, keys) > 0).float()
    unclaimed = (weight > 0.5).float()
    batch = torch.arange(len(keys), device=keys.device)
    seeds, used = [], []
    for _ in range(count):
        gain, best = ((unclaimed[:, None] @ akin)[:, 0] * unclaimed).max(-1)
        members = akin[batch, best] * unclaimed
        unclaimed = unclaimed - members
        seeds.append((members[:, None] @ keys)[:, 0] / gain.clamp(min=1)[:, None])
        used.append(gain > 1)
    return torch.stack(seeds, 1), torch.stack(used, 1)


class SlotReadout(nn.Module):
    """Sums a slot's pixels up as geometry, mean colour and learned appearance."""

    def __init__(self, channels: int, appearance: int, values: int = 12) -> None:
        super().__init__()
        self.values = nn.Conv2d(channels, values, 1)
        self.appearance = nn.Sequential(
            nn.Linear(3 * values, 64), nn.SiLU(), nn.Linear(64, appearance), nn.Tanh()
        )

    def forward(
        self,
        attention: Attention,
        position: Float[Tensor, "batch pixels 2"],
        colour: Float[Tensor, "batch pixels 3"],
        features: Float[Tensor, "batch channels rows columns"],
        pixel_area: float,
    ) -> Slots:
        mass = attention.sum(-1, keepdim=True)
        share = attention / (mass + 1e-6)
        x, y = position.split(1, dim=-1)
        moments = share @ torch.cat([position, position.square(), x * y, colour], -1)
        centre, squares, cross, mean_colour = moments.split([2, 2, 1, 3], dim=-1)
        spread = ((squares - centre.square()).clamp(min=0) + 1e-4).sqrt()
        slant = (cross - centre.prod(-1, keepdim=True)) / spread.prod(-1, keepdim=True)
        size = (mass * pixel_area).sqrt()

        grid = self.values(features.float())
        values = F.grid_sample(grid, position[:, None], "nearest", align_corners=False)[:, :, 0].mT
        # How the values lean to either side of the centre is what tells shapes apart.
        mean, along_x, along_y = (share @ values, share @ (values * x), share @ (values * y))
        leaning = torch.stack([along_x, along_y], -2) - centre[..., None] * mean[..., None, :]
        leaning = 4 * (leaning / spread[..., None]).flatten(-2)
        appearance = self.appearance(torch.cat([mean, leaning], -1))

        geometry = [centre, MAGNIFICATION * spread, slant, MAGNIFICATION * size]
        return torch.cat([*geometry, 2 * mean_colour - 1, appearance], -1) * (mass > 1)

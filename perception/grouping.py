"""Slot attention: slots compete for pixels, and each becomes the weighted mean of its own."""

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float
from torch import Tensor, nn

from perception.affinity import KINSHIP

Keys = Float[Tensor, "batch things keys"]
Weight = Float[Tensor, "batch pixels"]
"""The chance that each pixel shows an object."""
Attention = Float[Tensor, "batch slots pixels"]
Used = Bool[Tensor, "batch slots"]

MARGIN = 2.0
"""Pixels this close to being akin to a known object start no new slot, or it would split."""
CANDIDATES = 256
"""About this many pixels are tried as seeds."""


def attend(
    keys: Keys,
    weight: Weight,
    count: int,
    iterations: int,
    expected: tuple[Keys, Used] | None = None,
) -> Attention:
    """Groups by distance between keys. Slots start from the data, and spare ones stay empty.

    `expected` objects keep a slot each even where they touch something that looks the same.
    """
    stride = max(1, keys.shape[1] // CANDIDATES)
    queries, used = _seed(keys[:, ::stride], weight[:, ::stride], count, expected)
    extended = _extend(keys).mT.contiguous()
    for _ in range(iterations):
        odds = 2 * _kinship(queries, extended).masked_fill_(~used[..., None], -30)
        # The 1 is one more competitor, which takes the pixels that fit no slot.
        claims = odds.clamp_(min=-60).exp_()
        attention = claims.mul_(weight[:, None] / (1 + claims.sum(1, keepdim=True)))
        queries = attention @ keys / (attention.sum(-1, keepdim=True) + 1e-6)
    return attention


def _extend(keys: Keys) -> Keys:
    return torch.cat(
        [keys, torch.ones_like(keys[..., :1]), keys.square().sum(-1, keepdim=True)], -1
    )


def _kinship(queries: Keys, extended: Tensor) -> Tensor:
    """`KINSHIP` less the squared distance, as a single matrix product."""
    lengths = KINSHIP - queries.square().sum(-1, keepdim=True)
    return torch.cat([2 * queries, lengths, -torch.ones_like(lengths)], -1) @ extended


def _seed(
    keys: Keys, weight: Weight, count: int, expected: tuple[Keys, Used] | None
) -> tuple[Keys, Used]:
    """Starts each slot at the pixel akin to the most unclaimed others, until none are left."""
    extended, unclaimed = _extend(keys).mT, (weight > 0.5).float()[:, None]
    seeds, gains = [], []

    def claim(members: Float[Tensor, "batch slots pixels"], margin: float) -> Tensor:
        """Seeds slots at their members' middle, and returns the pixels that are far from those."""
        gains.append(members.sum(-1))
        seeds.append(members @ keys / gains[-1].clamp(min=1)[..., None])
        near = (_kinship(seeds[-1], extended) > -margin) & (gains[-1] > 0)[..., None]
        return unclaimed * ~(near | (members > 0)).any(1, keepdim=True)

    if expected is not None:
        kinship = _kinship(expected[0], extended).masked_fill(~expected[1][..., None], -1)
        unclaimed = claim(
            ((kinship == kinship.amax(1, keepdim=True)) & (kinship > 0)) * unclaimed, MARGIN
        )
    akin, batch = _kinship(keys, extended).gt_(0), torch.arange(len(keys), device=keys.device)
    for _ in range(count):
        best = (unclaimed @ akin * unclaimed).argmax(-1)
        unclaimed = claim(akin[batch[:, None], best] * unclaimed, margin=0)
    gain, order = torch.cat(gains, 1).sort(descending=True, stable=True)
    return torch.cat(seeds, 1).take_along_dim(order[:, :count, None], dim=1), gain[:, :count] > 1


class TextbookGrouping(nn.Module):
    """As first published: learned starts and a GRU update, trained by reconstruction."""

    def __init__(self, inputs: int, count: int, iterations: int, width: int = 32) -> None:
        super().__init__()
        self.iterations = iterations
        self.mean = nn.Parameter(torch.randn(count, width))
        self.log_sigma = nn.Parameter(torch.full((count, width), -1.0))
        self.key_value = nn.Sequential(
            nn.Linear(inputs, width), nn.SiLU(), nn.Linear(width, 2 * width)
        )
        self.query = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width))
        self.update = nn.GRUCell(width, width)

    def forward(self, inputs: Keys, weight: Weight) -> Attention:
        keys, values = self.key_value(inputs).chunk(2, -1)
        slots = self.mean.expand(len(inputs), -1, -1)
        if self.training:
            slots = slots + self.log_sigma.exp() * torch.randn_like(slots)
        for _ in range(self.iterations):
            share = F.normalize(self._compete(slots, keys, weight), p=1, dim=-1)
            slots = self.update((share @ values).flatten(0, 1), slots.flatten(0, 1)).view(
                slots.shape
            )
        return self._compete(slots, keys, weight)

    def _compete(self, slots: Keys, keys: Keys, weight: Weight) -> Attention:
        return (self.query(slots) @ keys.mT / keys.shape[-1] ** 0.5).softmax(1) * weight[:, None]

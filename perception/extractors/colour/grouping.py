"""Slot attention: slots compete for pixels, and each becomes the weighted mean of its own."""

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float
from torch import Tensor

from perception.extractors.colour.affinity import KINSHIP
from perception.slots import Attention

Keys = Float[Tensor, "batch things keys"]
Weight = Float[Tensor, "batch pixels"]
"""The chance that each pixel shows an object."""
Used = Bool[Tensor, "batch slots"]

MARGIN = 2.0
"""Pixels this close to being akin to a known object start no new slot, or it would split."""
PATCHES, LEVELS = 256, 6
"""The patches that are tried as seeds, and the steps in colour and position that part them."""


def patches(
    looks: Float[Tensor, "batch pixels 5"], weight: Weight
) -> tuple[Float[Tensor, "batch patches 5"], Weight]:
    """The mean and size of the largest groups of pixels that are alike in `looks`, from 0 to 1.

    A sample of pixels would miss small objects, and would depend on the pixels' order.
    """
    digits = LEVELS ** torch.arange(5, device=looks.device)
    group = ((looks * (LEVELS - 1e-3)).floor() @ digits.float()).long()[..., None]
    counted = F.pad(looks, (0, 1), value=1) * (weight > 0.5)[..., None]
    sums = looks.new_zeros(len(looks), LEVELS**5, 6).scatter_add(
        1, group.expand(-1, -1, 6), counted
    )
    sums = sums.gather(1, _largest(sums[..., 5], PATCHES)[..., None].expand(-1, -1, 6))
    return sums[..., :5] / sums[..., 5:].clamp(min=1), sums[..., 5]


def attend(keys: Keys, weight: Weight, queries: Keys, used: Used, iterations: int) -> Attention:
    """Groups by distance between keys. Slots that are not `used` stay empty."""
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


def _largest(counts: Tensor, how_many: int) -> Tensor:
    """Of equal ones the first, in any runtime."""
    places = counts.shape[-1]
    return (counts.long() * places - torch.arange(places, device=counts.device)).topk(how_many)[1]


def seed(
    keys: Keys, sizes: Weight, count: int, expected: tuple[Keys, Used] | None
) -> tuple[Keys, Float[Tensor, "batch slots"]]:
    """Starts each slot at the patch akin to the most unclaimed pixels, and says to how many.

    `expected` objects keep a slot each even where they touch something that looks the same.
    """
    extended, unclaimed = _extend(keys).mT, sizes[:, None]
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
    akin = (_kinship(keys, extended) > 0).float()
    batch = torch.arange(len(keys), device=keys.device)
    # Asking would make a GPU wait, and an exported graph cannot ask.
    may_stop = keys.is_cpu and not torch.compiler.is_exporting()
    for found in range(count):
        if may_stop and not unclaimed.any():
            seeds.append(keys.new_zeros(len(keys), count - found, keys.shape[2]))
            gains.append(keys.new_zeros(len(keys), count - found))
            break
        best = (unclaimed @ akin * unclaimed.sign()).argmax(-1)
        unclaimed = claim(akin[batch[:, None], best] * unclaimed, margin=0)
    order = _largest(gain := torch.cat(gains, 1), count)
    return torch.cat(seeds, 1)[batch[:, None], order], gain.gather(1, order)

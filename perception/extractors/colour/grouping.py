"""Groups foreground pixels into slots by soft k-means on their keys, from greedy seeds."""

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float
from torch import Tensor

from perception.extractors.colour.affinity import SAME_KEY_LOG_ODDS
from perception.slots import Attention

Keys = Float[Tensor, "batch points keys"]
Weight = Float[Tensor, "batch pixels"]
"""The probability that each pixel shows an object."""
Used = Bool[Tensor, "batch slots"]

MARGIN = 2.0
"""A pixel within this many nats of joining an expected object seeds no slot, or it would split
it."""
PATCHES, LEVELS = 256, 6
"""How many patches are tried as seeds, and the bins in colour and position that form them."""


def patches(
    looks: Float[Tensor, "batch pixels 5"], weight: Weight
) -> tuple[Float[Tensor, "batch patches 5"], Weight]:
    """Bins pixels by `looks`, which run from 0 to 1. Returns the largest bins' means and sizes.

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
    """Assigns pixels softly to the nearest queries. Slots that are not `used` stay empty."""
    extended = _extend(keys).mT.contiguous()
    for _ in range(iterations):
        odds = 2 * _similarity(queries, extended).masked_fill_(~used[..., None], -30)
        # The 1 is one more competitor, which takes the pixels that fit no slot.
        claims = odds.clamp_(min=-60).exp_()
        attention = claims.mul_(weight[:, None] / (1 + claims.sum(1, keepdim=True)))
        queries = attention @ keys / (attention.sum(-1, keepdim=True) + 1e-6)
    return attention


def _extend(keys: Keys) -> Keys:
    """Appends 1 and the squared length to each key, as `_similarity` needs them."""
    return torch.cat(
        [keys, torch.ones_like(keys[..., :1]), keys.square().sum(-1, keepdim=True)], -1
    )


def _similarity(queries: Keys, extended: Tensor) -> Tensor:
    """`SAME_KEY_LOG_ODDS` minus the squared distance, computed as a single matrix product."""
    lengths = SAME_KEY_LOG_ODDS - queries.square().sum(-1, keepdim=True)
    return torch.cat([2 * queries, lengths, -torch.ones_like(lengths)], -1) @ extended


def _largest(counts: Tensor, how_many: int) -> Tensor:
    """Indices of the largest counts. Ties go to the first, so that ONNX and PyTorch agree."""
    length = counts.shape[-1]
    return (counts.long() * length - torch.arange(length, device=counts.device)).topk(how_many)[1]


def seed(
    keys: Keys, sizes: Weight, count: int, expected: tuple[Keys, Used] | None
) -> tuple[Keys, Float[Tensor, "batch slots"]]:
    """Starts each slot at the patch that is similar to the most unclaimed pixels.

    Returns the seeds and their pixel counts. Each `expected` object keeps a slot, even where it
    touches another that looks the same.
    """
    extended, unclaimed = _extend(keys).mT, sizes[:, None]
    seeds, gains = [], []

    def claim(members: Float[Tensor, "batch slots pixels"], margin: float) -> Tensor:
        """Seeds slots at their members' middle, and returns the pixels that are far from those."""
        gains.append(members.sum(-1))
        seeds.append(members @ keys / gains[-1].clamp(min=1)[..., None])
        near = (_similarity(seeds[-1], extended) > -margin) & (gains[-1] > 0)[..., None]
        return unclaimed * ~(near | (members > 0)).any(1, keepdim=True)

    if expected is not None:
        similarity = _similarity(expected[0], extended).masked_fill(~expected[1][..., None], -1)
        unclaimed = claim(
            ((similarity == similarity.amax(1, keepdim=True)) & (similarity > 0)) * unclaimed,
            MARGIN,
        )
    similar = (_similarity(keys, extended) > 0).float()
    batch = torch.arange(len(keys), device=keys.device)
    # Stopping early reads a value, which would make a GPU wait and which ONNX cannot do.
    may_stop = keys.is_cpu and not torch.compiler.is_exporting()
    for found in range(count):
        if may_stop and not unclaimed.any():
            seeds.append(keys.new_zeros(len(keys), count - found, keys.shape[2]))
            gains.append(keys.new_zeros(len(keys), count - found))
            break
        best = (unclaimed @ similar * unclaimed.sign()).argmax(-1)
        unclaimed = claim(similar[batch[:, None], best] * unclaimed, margin=0)
    order = _largest(gain := torch.cat(gains, 1), count)
    return torch.cat(seeds, 1)[batch[:, None], order], gain.gather(1, order)

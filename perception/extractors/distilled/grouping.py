"""Slots compete for the student's cells. There is no loop over things, so it exports as it is."""

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float
from torch import Tensor

from perception.extractors.distilled.student import Keys, Maps, kinship
from perception.slots import Attention, pooled

CANDIDATES = 160
"""The peaks of the seed map that are tried. A thing that fills the frame may have a hundred."""
LEAST_SEED = 0.2
LEFT_OVER = -6.0
"""The log odds of one more competitor, which takes the cells that fit no slot."""


def compete(maps: Maps, weight: Float[Tensor, "batch cells"], count: int) -> tuple[Attention, Keys]:
    """Each cell's shares among `count` slots, and the slots' keys. The surest slot comes first."""
    queries, used = _seeds(maps, weight, count)
    for _ in range(2):
        claims = kinship(queries, maps.keys).clamp_(-30, 30).exp_().mul_(used[..., None])
        shares = claims.div_(claims.sum(1, keepdim=True) + torch.tensor(LEFT_OVER).exp())
        queries = pooled(shares * weight[:, None], maps.keys)
    return shares, queries


def merged(shares: Attention, same: Bool[Tensor, "batch slots slots"]) -> Attention:
    """Gives each slot's cells to the first slot that is the same thing, which may be itself."""
    count = same.shape[1]
    order = torch.arange(count, device=same.device)
    first = torch.where(same | (order[:, None] == order), order[:, None], count).amin(1)
    first = first.gather(1, first)
    return (order[:, None] == first[:, None]).to(shares.dtype) @ shares


def _seeds(maps: Maps, weight: Tensor, count: int) -> tuple[Keys, Bool[Tensor, "batch slots"]]:
    """The best peaks of the seed map that are akin to no better one."""
    score = maps.seed.sigmoid() * weight.view_as(maps.seed)
    highest = F.max_pool2d(F.max_pool2d(score, (1, 3), 1, (0, 1)), (3, 1), 1, (1, 0))
    peaks = (score * (score >= highest)).flatten(1)
    score, cell = peaks.topk(min(CANDIDATES, peaks.shape[1]))
    keys = maps.keys.take_along_dim(cell[..., None], 1)
    is_repeat = ((kinship(keys, keys) > 0).float().triu(1)).amax(1) > 0
    score, best = (score * ~is_repeat).topk(count)
    return keys.take_along_dim(best[..., None], 1), score > LEAST_SEED

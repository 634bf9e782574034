"""Slots compete for the student's cells. There is no loop over things, so it exports as it is."""

import math

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float
from torch import Tensor

from perception.extractors.distilled.student import Keys, Maps, kinship
from perception.slots import Attention, pooled

Grid = Float[Tensor, "batch rows columns"]
Used = Bool[Tensor, "batch slots"]

CANDIDATES = 160
"""The peaks of the seed map that are tried. A thing that fills the frame may have a hundred."""
LEAST_SEED = 0.2
LEFT_OVER = -6.0
"""The log odds of one more competitor, which takes the cells that fit no slot."""


def queries_for(maps: Maps, weight: Grid, count: int) -> tuple[Keys, Used]:
    """The keys of up to `count` things, the surest first, each moved to the middle of its cells."""
    queries, used = _seeds(maps, weight, count)
    keys = coarse(maps.keys.mT.unflatten(2, weight.shape[1:])).mT
    attention = compete(queries, used, keys) * coarse(weight)[:, None]
    # A thing so small that the coarse cells miss it keeps its seed.
    return queries.lerp(pooled(attention, keys), attention.sum(-1, keepdim=True).clamp(max=1)), used


def compete(queries: Keys, used: Used, keys: Keys) -> Attention:
    """Each cell's shares among the queries."""
    claims = kinship(queries, keys).clamp_(-30, 30).exp_().mul_(used[..., None])
    return claims.div_(claims.sum(1, keepdim=True) + math.exp(LEFT_OVER))


def merging(same: Bool[Tensor, "batch slots slots"]) -> Float[Tensor, "batch slots slots"]:
    """Row i marks the slots whose first twin is slot i. A slot is its own twin."""
    count = same.shape[1]
    order = torch.arange(count, device=same.device)
    first = torch.where(same | (order[:, None] == order), order[:, None], count).amin(1)
    return (order[:, None] == first.gather(1, first)[:, None]).float()


def coarse(grid: Float[Tensor, "*batch rows columns"]) -> Float[Tensor, "*batch cells"]:
    """Every other cell each way, which is enough for all but outlines."""
    return grid[..., ::2, ::2].flatten(-2)


def _seeds(maps: Maps, weight: Grid, count: int) -> tuple[Keys, Used]:
    """The best peaks of the seed map that are akin to no better one."""
    score = maps.seed.sigmoid() * weight
    highest = F.pad(score, (1, 1, 1, 1))
    highest = highest[:, :-2].maximum(highest[:, 1:-1]).maximum(highest[:, 2:])
    highest = highest[..., :-2].maximum(highest[..., 1:-1]).maximum(highest[..., 2:])
    peaks = (score * (score >= highest)).flatten(1)
    score, cell = peaks.topk(min(CANDIDATES, peaks.shape[1]))
    keys = maps.keys.take_along_dim(cell[..., None], 1)
    is_repeat = ((kinship(keys, keys) > 0).float().triu(1)).amax(1) > 0
    score, best = (score * ~is_repeat).topk(count)
    return keys.take_along_dim(best[..., None], 1), score > LEAST_SEED

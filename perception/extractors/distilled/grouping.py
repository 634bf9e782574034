"""Groups the student's cells into slots. Nothing loops over objects, so it exports to ONNX."""

import math

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float, Int
from torch import Tensor

from perception.extractors.distilled.student import Keys, Maps, similarity
from perception.pixels import rows_at
from perception.slots import Attention

Grid = Float[Tensor, "batch rows columns"]
Used = Bool[Tensor, "batch slots"]

CANDIDATES = 128
"""How many peaks of the seed map are tried. An object that fills the frame may have a hundred."""
LEAST_SEED = 0.2
"""A peak with a lower score starts no slot."""
LEFT_OVER = -6.0
"""The log odds of one more competitor, which takes the cells that fit no slot."""


def foreground_cells(weight: Grid) -> Int[Tensor, "batch cells"]:
    """Indices of all foreground cells, padded with others so that each frame has as many."""
    weight = weight.flatten(1)
    # Counting would make a GPU wait, and an exported graph cannot count.
    if not weight.is_cpu or torch.compiler.is_exporting():
        return torch.arange(weight.shape[1], device=weight.device).expand_as(weight)
    if len(weight) == 1 and weight.any():
        return weight[0].nonzero().T
    return weight.topk(max(1, int(weight.count_nonzero(1).max())), sorted=False).indices


def seeds(maps: Maps, weight: Grid, count: int) -> tuple[Keys, Used]:
    """Non-maximum suppression on the seed map. Returns the best peaks' keys, and which are used."""
    score = maps.seed.sigmoid() * weight
    highest = F.pad(score, (1, 1, 1, 1))
    highest = highest[:, :-2].maximum(highest[:, 1:-1]).maximum(highest[:, 2:])
    highest = highest[..., :-2].maximum(highest[..., 1:-1]).maximum(highest[..., 2:])
    peaks = (score * (score >= highest)).flatten(1)
    score, cell = F.pad(peaks, (0, count)).topk(min(max(CANDIDATES, count), peaks.shape[1] + count))
    keys = rows_at(maps.keys, cell.clamp(max=peaks.shape[1] - 1))
    is_repeat = (similarity(keys, keys) > 0).float().triu(1).amax(1) > 0
    score, best = (score * ~is_repeat).topk(count)
    return rows_at(keys, best), score > LEAST_SEED


def compete(queries: Keys, used: Used, keys: Keys) -> Attention:
    """Divides each cell among the queries, by a softmax over their similarities."""
    claims = similarity(queries, keys).clamp_(-30, 30).exp_().mul_(used[..., None])
    return claims.div_(claims.sum(1, keepdim=True) + math.exp(LEFT_OVER))


def merging(same: Bool[Tensor, "batch slots slots"]) -> Float[Tensor, "batch slots slots"]:
    """A matrix that merges slots: row i marks the slots that join slot i, the first of their
    group."""
    count = same.shape[1]
    order = torch.arange(count, device=same.device)
    first = torch.where(same | (order[:, None] == order), order[:, None], count).amin(1)
    return (order[:, None] == first.gather(1, first)[:, None]).float()

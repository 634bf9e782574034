"""Settles one frame's overlapping proposals into things that share no pixel."""

from typing import NamedTuple

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from perception.extractors.distilled.teachers import Proposals

LEAST_PIXELS = 12
LEAST_QUALITY = 0.5
SURE = 0.1
"""Of a frame's usual best score. A fainter proposal is neither a thing nor background."""
MOSTLY = 0.5


class Instances(NamedTuple):
    masks: Bool[Tensor, "things height width"]
    score: Float[Tensor, " things"]
    names: Float[Tensor, "things names"]
    """The detector's best score for each name, among the proposals of that thing."""
    unsure: Bool[Tensor, "height width"]


def settle(proposals: Proposals, usual: float) -> Instances:
    """Likelier proposals take their pixels first. Parts and repeats of them are dropped."""
    masks = proposals.masks > 0
    flat = masks.flatten(1).float()
    area, shared = flat.sum(1), flat @ flat.T
    is_same = shared / (area[:, None] + area - shared).clamp(min=1) > 0.7
    names = (is_same[..., None] * proposals.names).amax(1)
    is_usable = (area >= LEAST_PIXELS) & (proposals.quality > LEAST_QUALITY)
    is_usable &= proposals.score > proposals.surroundings
    is_sure = proposals.score >= SURE * usual
    is_sure[proposals.names[:, 1:].argmax(0)] |= (
        proposals.names[:, 1:].amax(0) >= 0.5 * proposals.score.max()
    )

    owner, kept = torch.full(masks.shape[1:], -1), []
    for index in torch.nonzero(is_usable & is_sure)[:, 0].tolist():
        free = masks[index] & (owner < 0)
        if free.sum() > MOSTLY * area[index]:
            owner[free] = index
        elif _lies_on_another(index, kept, shared, proposals.score):
            owner[masks[index]] = index
        else:
            continue
        kept.append(index)
    things = owner == torch.tensor(kept, dtype=torch.long)[:, None, None]
    is_left = things.sum((1, 2)) >= LEAST_PIXELS
    unsure = masks[is_usable & ~is_sure].any(0) & (owner < 0)
    return Instances(things[is_left], proposals.score[kept][is_left], names[kept][is_left], unsure)


def _lies_on_another(index: int, kept: list[int], shared: Tensor, score: Tensor) -> bool:
    """A small thing on a large one is nearly as likely as that. A label or a lid is not."""
    host = kept[int(shared[index, kept].argmax())]
    return bool(
        shared[index, index] < 0.3 * shared[host, host] and score[index] > 0.6 * score[host]
    )

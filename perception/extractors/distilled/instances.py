"""Settles one frame's overlapping proposals into things that share no pixel."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float
from scipy import ndimage
from torch import Tensor

from perception.extractors.distilled.teachers import Image, Proposals

LEAST_PIXELS, SPECK = 12, 6
"""Of a thing, and of a separate piece of one."""
LEAST_QUALITY = 0.5
SURE = 0.1
"""Of a frame's usual best score. A fainter proposal is neither a thing nor background."""
LARGE = 0.2
"""The share of a frame from which a proposal without a name may as well be the table."""
CRISP = 0.5
"""The least ratio of the area that the segmenter is sure of to the area that it thinks possible."""
TINT, DARKEST = 0.1, 0.35
"""A shadow changes the ratios of the channels less than that, and leaves this much of the light."""
MOSTLY = 0.5


class Instances(NamedTuple):
    masks: Bool[Tensor, "things height width"]
    score: Float[Tensor, " things"]
    names: Float[Tensor, "things names"]
    """The detector's best score for each name, among the proposals of that thing."""
    unsure: Bool[Tensor, "height width"]


def settle(image: Image, proposals: Proposals, usual: float) -> Instances:
    """Likelier proposals take their pixels first. Parts and repeats of them are dropped.

    `usual` is the median of all frames' best scores.
    """
    masks = proposals.masks > 0
    lit = masks & ~_shadow(image, masks)
    # A clear thing that is all in the table's colour, as a wooden block may be, is no shadow.
    is_like_table = lit.sum((1, 2)) < 0.3 * masks.sum((1, 2))
    is_spared = is_like_table & (proposals.score > MOSTLY * usual)
    masks = torch.stack([*map(_without_specks, masks.where(is_spared[:, None, None], lit))])
    flat = masks.flatten(1).float()
    area, shared = flat.sum(1), flat @ flat.T
    is_same = shared / (area[:, None] + area - shared).clamp(min=1) > 0.7
    names = (is_same[..., None] * proposals.names).amax(1)
    is_usable = (area >= LEAST_PIXELS) & (proposals.quality > LEAST_QUALITY)
    is_usable &= proposals.score > proposals.surroundings
    # The best proposal for a name counts even where it is faint or large, as in a close-up.
    is_named = (proposals.names == proposals.names.amax(0)) & (
        proposals.names >= MOSTLY * proposals.score.max()
    )
    is_crisp = (proposals.masks > 1).sum((1, 2)) > CRISP * (proposals.masks > -1).sum((1, 2))
    is_sure = (proposals.score >= SURE * usual) & (area < LARGE * flat.shape[1]) & is_crisp
    is_sure |= is_named.any(1)

    owner = torch.full(masks.shape[1:], -1)
    kept: list[int] = []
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


def _without_specks(mask: Bool[Tensor, "height width"]) -> Tensor:
    pieces = torch.from_numpy(ndimage.label(mask.numpy())[0]).long()
    return mask & (pieces.flatten().bincount() >= SPECK)[pieces]


def _shadow(image: Image, masks: Tensor) -> Bool[Tensor, "height width"]:
    """Pixels that are a darker shade of the coloured surface around them.

    On a grey surface a grey thing would pass for a shadow, so nothing counts there.
    """
    logs = ((image.permute(2, 0, 1) + 8.0) / 263).log()
    bare = ~masks[masks.float().mean((1, 2)) < LARGE].any(0)
    sums = F.adaptive_avg_pool2d(F.pad(logs, (0, 0, 0, 0, 1, 0), value=1) * bare, 6)
    sums = sums + 0.01 * sums.mean((1, 2), keepdim=True)  # For places with no bare pixel.
    sums = F.interpolate(sums[None], bare.shape, mode="bilinear")[0]
    around = sums[1:] / sums[:1].clamp(min=1e-9)
    change = logs - around

    def tint(logs: Tensor) -> Tensor:
        return logs.amax(0) - logs.amin(0)

    is_darker = (change.mean(0) < 0) & (change.mean(0).exp() > DARKEST)
    return is_darker & (tint(change) < TINT) & (tint(around) > 2 * TINT)


def _lies_on_another(index: int, kept: list[int], shared: Tensor, score: Tensor) -> bool:
    """Whether it is a thing on a larger one, and no mere part. The smaller, the likelier."""
    host = kept[int(shared[index, kept].argmax())]
    share = float(shared[index, index] / shared[host, host])
    return bool(share < 0.3 and score[index] > min(0.6, SURE + 3 * share) * score[host])

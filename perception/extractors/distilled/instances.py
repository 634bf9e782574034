"""Resolves one frame's overlapping proposals into instance masks that share no pixel."""

from typing import NamedTuple

import scipy
import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float, UInt8
from torch import Tensor

Image = UInt8[Tensor, "height width 3"]

LEAST_PIXELS, SPECK = 12, 6
"""The fewest pixels in an object, and in each connected piece of one."""
LEAST_QUALITY = 0.5
"""A mask is dropped unless the segmenter expects it to have a higher IoU than this."""
SURE = 0.1
"""A proposal below this share of a typical frame's best score is marked as unsure."""
LARGE = 0.2
"""An unnamed proposal that covers more than this share of the frame may be the table."""
CRISP = 0.5
"""The least ratio of the area that the segmenter is sure of to the area that it thinks possible."""
TINT, DARKEST = 0.1, 0.35
"""A shadow shifts the channels' log ratios by less than `TINT`, and leaves `DARKEST` of the
light."""
MOSTLY = 0.5
"""The share of its pixels that a proposal must keep, and of the best score that makes it
confident."""
DUPLICATE_IOU = 0.7
"""Two proposals that overlap more than this are of the same object."""
LEAST_LIT = 0.3
"""A confident proposal with a smaller share outside shadow is an object in the table's colour."""
LARGEST_ON_TOP = 0.3
"""An object that lies on another covers at most this share of it."""


class Proposals(NamedTuple):
    """The candidate objects of one frame, the likeliest first. Their masks may overlap."""

    masks: Float[Tensor, "objects height width"]
    """The log odds that each pixel belongs to the object."""
    quality: Float[Tensor, " objects"]
    """The IoU that the segmenter expects its mask to have."""
    score: Float[Tensor, " objects"]
    surroundings: Float[Tensor, " objects"]
    """The detector's score for table, wall or shadow."""
    names: Float[Tensor, "objects names"]


class Instances(NamedTuple):
    masks: Bool[Tensor, "objects height width"]
    score: Float[Tensor, " objects"]
    names: Float[Tensor, "objects names"]
    """The detector's best score for each name, among the proposals of that object."""
    unsure: Bool[Tensor, "height width"]


def settle(image: Image, proposals: Proposals, usual: float) -> Instances:
    """Gives each pixel to the likeliest proposal, and drops parts and duplicates of kept ones.

    `usual` is the median of all frames' best scores.
    """
    masks = proposals.masks > 0
    lit = masks & ~_shadow(image, masks)
    # A confident detection in the table's own colour, such as a wooden block, is not a shadow.
    is_like_table = lit.sum((1, 2)) < LEAST_LIT * masks.sum((1, 2))
    is_spared = is_like_table & (proposals.score > MOSTLY * usual)
    masks = torch.stack([*map(_without_specks, masks.where(is_spared[:, None, None], lit))])
    flat = masks.flatten(1).float()
    area, shared = flat.sum(1), flat @ flat.T
    is_same = shared / (area[:, None] + area - shared).clamp(min=1) > DUPLICATE_IOU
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
    objects = owner == torch.tensor(kept, dtype=torch.long)[:, None, None]
    is_left = objects.sum((1, 2)) >= LEAST_PIXELS
    unsure = masks[is_usable & ~is_sure].any(0) & (owner < 0)
    return Instances(objects[is_left], proposals.score[kept][is_left], names[kept][is_left], unsure)


def _without_specks(mask: Bool[Tensor, "height width"]) -> Tensor:
    pieces = torch.from_numpy(scipy.ndimage.label(mask.numpy())[0]).long()
    return mask & (pieces.flatten().bincount() >= SPECK)[pieces]


def _shadow(image: Image, masks: Tensor) -> Bool[Tensor, "height width"]:
    """Finds pixels that are a darker shade of the coloured surface around them.

    On a grey surface a grey object would pass for a shadow, so nothing counts there.
    """
    logs = ((image.permute(2, 0, 1) + 8.0) / 263).log()
    bare = ~masks[masks.float().mean((1, 2)) < LARGE].any(0)
    sums = F.adaptive_avg_pool2d(F.pad(logs, (0, 0, 0, 0, 1, 0), value=1) * bare, 6)
    sums = sums + 0.01 * sums.mean((1, 2), keepdim=True)  # For regions with no bare pixel.
    sums = F.interpolate(sums[None], bare.shape, mode="bilinear")[0]
    around = sums[1:] / sums[:1].clamp(min=1e-9)
    change = logs - around

    def tint(logs: Tensor) -> Tensor:
        return logs.amax(0) - logs.amin(0)

    is_darker = (change.mean(0) < 0) & (change.mean(0).exp() > DARKEST)
    return is_darker & (tint(change) < TINT) & (tint(around) > 2 * TINT)


def _lies_on_another(index: int, kept: list[int], shared: Tensor, score: Tensor) -> bool:
    """Whether a proposal is a separate object on a larger one, and not just a part of it."""
    host = kept[int(shared[index, kept].argmax())]
    share = float(shared[index, index] / shared[host, host])
    return bool(share < LARGEST_ON_TOP and score[index] > min(0.6, SURE + 3 * share) * score[host])

"""Diagnostics that need no labels: whether slots are objects, and whether there are enough."""

import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from perception.dynamics import Path
from perception.metrics import OWNS
from perception.pixels import Images
from perception.slots import CENTRE, MAGNIFICATION, SIZE, SPREAD, is_present

Masks = Float[Tensor, "batch slots height width"]

SAME_COLOUR = 8
"""Pixels whose channels differ by less than this, of 255, have no visible edge between them."""
ALIKE = 0.85
"""Two slots whose standardised values have a larger cosine count as duplicates."""
DOMINANT_SHARE = 0.95
"""A slot with this share of all the masks' weight has taken the whole image."""


def collapsed(masks: Masks) -> float:
    """The share of frames in which one slot covers everything, or all slots share one mask."""
    mass, strongest = masks.sum((2, 3)), masks.amax(1).sum((1, 2))
    one_has_all = mass.amax(1) >= DOMINANT_SHARE * mass.sum(1)
    return float((one_has_all | (strongest < 0.5 * mass.sum(1))).float().mean())


def blind_borders(masks: Masks, images: Images) -> float:
    """The share of the slots' outlines that follows no edge in the image.

    It is high when slots tile the image instead of finding objects.
    """
    strength, owner = masks.max(1)
    owner = owner.masked_fill(strength <= OWNS, -1)
    borders = blind = 0
    for axis in (1, 2):
        border = owner.diff(dim=axis) != 0
        flat = images.short().diff(dim=axis).abs().amax(-1) < SAME_COLOUR
        borders, blind = borders + int(border.sum()), blind + int((border & flat).sum())
    return blind / max(borders, 1)


def region_bound(slots: Float[Tensor, "frames slots width"], identity: slice) -> float:
    """How much more of the variance a slot's index explains in position than in identity.

    It is high when each slot keeps to one region and takes whatever passes through it.
    """
    weight = slots[..., SIZE, None].square()

    def explained_by_index(values: Tensor) -> float:
        def variance(axes: tuple[int, ...]) -> Tensor:
            mean = (weight * values).sum(axes) / weight.sum(axes).clamp(min=1e-9)
            return (weight * (values - mean).square()).sum()

        return float(1 - variance((0,)) / variance((0, 1)).clamp(min=1e-9))

    return explained_by_index(slots[..., CENTRE]) - explained_by_index(slots[..., identity])


def unpredictable(forecast: Path, seen: Path) -> float:
    """The share of clips in which some slot ends further from its forecast than it is wide."""
    error = (forecast[:, -1, :, CENTRE] - seen[:, -1, :, CENTRE]).norm(dim=-1)
    width = seen[:, -1, :, SPREAD].norm(dim=-1) / MAGNIFICATION
    lost = (error > width) & is_present(seen[:, -1]) & is_present(forecast[:, -1])
    return float(lost.any(-1).float().mean())


def duplicated(clips: Path) -> float:
    """The share of clips throughout which two slots keep a cosine above `ALIKE`."""
    present = is_present(clips)
    if present.sum() < 2:
        return 0.0
    real = clips[present]
    unit = F.normalize((clips - real.mean(0)) / (real.std(0) + 0.1), dim=-1) * present[..., None]
    return float(((unit @ unit.mT).triu(1) > ALIKE).all(1).flatten(1).any(-1).float().mean())

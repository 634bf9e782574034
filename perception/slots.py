"""The layout of a slot, the vector that describes one object: geometry first, then appearance."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from jaxtyping import Bool, Float
from torch import Tensor

Slots = Float[Tensor, "*batch slots width"]
"""Every slot begins with the columns below, and its extractor adds the rest. Empty ones are
zero."""
Attention = Float[Tensor, "batch slots pixels"]

CENTRE = slice(0, 2)
SPREAD = slice(2, 4)
SLANT = 4
SIZE = 5
GEOMETRY = 6
"""The number of those columns: the mask's mean, deviation, correlation and root of its area."""
SKEWS = 4
"""The number of third moments that `world.skew` appends. They give an object's orientation."""
MAGNIFICATION = 10.0
"""Multiplies spread and size, which are small shares of an image, to bring them to about 1."""
LOWEST_FREQUENCY = 6.0
"""Of the waves that encode a position, in radians over half the image."""


def is_present(slots: Slots) -> Bool[Tensor, "*batch slots"]:
    return slots[..., SIZE] > 0


def columns_of(slots: Slots, columns: Sequence[int]) -> Float[Tensor, "*batch slots columns"]:
    """`slots[..., columns]`, by slices. A list would be copied to the GPU, and wait for it."""
    starts = [n for n, column in enumerate(columns) if not n or column != columns[n - 1] + 1]
    runs = pairwise([*starts, len(columns)])
    return torch.cat([slots.narrow(-1, columns[start], end - start) for start, end in runs], -1)


def pooled(
    attention: Attention, values: Float[Tensor, "*batch pixels width"]
) -> Float[Tensor, "batch slots width"]:
    """Each slot's weighted mean of the values."""
    return attention @ values / (attention.sum(-1, keepdim=True) + 1e-6)


def geometry(
    attention: Attention, position: Float[Tensor, "*batch pixels 2"], pixel_area: float
) -> Float[Tensor, "batch slots 6"]:
    """Computes each slot's geometry columns from its attention over the pixels."""
    powers = torch.cat([position, position.square(), position[..., :1] * position[..., 1:]], -1)
    centre, squares, product = pooled(attention, powers).split([2, 2, 1], -1)
    spread = ((squares - centre.square()).clamp(min=0) + 1e-4).sqrt()
    slant = (product - centre.prod(-1, keepdim=True)) / spread.prod(-1, keepdim=True)
    size = (attention.sum(-1, keepdim=True) * pixel_area + 1e-12).sqrt()
    return torch.cat([centre, MAGNIFICATION * spread, slant, MAGNIFICATION * size], -1)


def skews(
    attention: Attention,
    position: Float[Tensor, "batch pixels 2"],
    shape: Float[Tensor, "batch slots 6"],
) -> Float[Tensor, "batch slots 4"]:
    """Each mask's third moments, in units of its radius. `shape` is its geometry."""
    radius = (shape[..., SPREAD] / MAGNIFICATION).norm(dim=-1, keepdim=True)
    offsets = position.mT.contiguous()[:, None] - shape[..., CENTRE, None]
    across, down = (offsets / radius[..., None]).unbind(2)
    cubes = [across**3, across**2 * down, across * down**2, down**3]
    third = torch.stack([(attention * cube).sum(-1) for cube in cubes], -1)
    return (4 * third / (attention.sum(-1, keepdim=True) + 1e-6)).clamp(-3, 3)


def waves(slots: Slots, octaves: int) -> Float[Tensor, "*batch slots 4*octaves"]:
    """Fourier features of each slot's centre. They are zero for an empty slot."""
    frequencies = LOWEST_FREQUENCY * 2 ** torch.arange(octaves, device=slots.device)
    angles = (slots[..., CENTRE, None] * frequencies).flatten(-2)
    return torch.cat([angles.sin(), angles.cos()], -1) * is_present(slots)[..., None]

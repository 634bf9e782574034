"""Image conventions. Colours run from 0 to 1; positions are x then y, from -1 to 1."""

import torch
from jaxtyping import Float, Int, UInt8
from torch import Tensor

Images = UInt8[Tensor, "batch height width 3"]
Features = Float[Tensor, "batch channels rows columns"]
PixelIndex = Int[Tensor, "batch pixels"]
"""Indices into an image that is flattened row by row."""
LogOdds = Float[Tensor, "batch all_pixels"]
"""For each pixel, the log odds that it shows an object and not the background."""

BRIGHTNESS_NOISE, TINT_NOISE = 0.12, 0.05
"""Standard deviations of the log gain in `relight`, for all channels together and for each."""


def rows_at(table: Tensor, index: Int[Tensor, "batch some"]) -> Tensor:
    """Picks rows from each sample's own table, which has the shape (batch, rows, width)."""
    return table.gather(1, index[..., None].expand(-1, -1, table.shape[2]))


def colours_at(images: Images, index: PixelIndex) -> Float[Tensor, "batch pixels 3"]:
    return rows_at(images.flatten(1, 2), index) / 255


def positions_of(index: Tensor, height: int, width: int) -> Float[Tensor, "... 2"]:
    """The x and y of each pixel's centre."""
    row = ((index + 0.5) / width).floor()
    return torch.stack([(index - row * width + 0.5) / width, (row + 0.5) / height], -1) * 2 - 1


def grid_positions(grid: Float[Tensor, "... rows columns"]) -> Float[Tensor, "cells 2"]:
    """The x and y of each cell's centre, row by row."""
    rows, columns = grid.shape[-2:]
    return positions_of(torch.arange(rows * columns, device=grid.device), rows, columns)


def full_precision(like: Tensor) -> torch.autocast:
    """Turns mixed precision off. Positions need more than bf16's eight bits."""
    return torch.autocast(like.device.type, enabled=False)


def random_neighbours(index: PixelIndex, height: int, width: int, reach: float) -> PixelIndex:
    """Draws a neighbour for each pixel, at most `reach` of the image's width away on each axis."""
    radius = max(1, round(reach * width))
    across, down = torch.randint(-radius, radius + 1, (2, *index.shape), device=index.device)
    row = (index // width + down).clamp(0, height - 1)
    return row * width + (index % width + across).clamp(0, width - 1)


def relight(colours: Float[Tensor, "batch colours 3"], strength: float = 1.0) -> Tensor:
    """Gives each sample's colours a random brightness and tint."""
    shift = torch.randn(len(colours), 1, 4, device=colours.device)
    log_gain = BRIGHTNESS_NOISE * shift[..., :1] + TINT_NOISE * shift[..., 1:]
    return (colours * (strength * log_gain).exp()).clamp(max=1)

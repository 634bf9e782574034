"""The student: a small instance segmentation network, the only one that the policy keeps."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor, nn

from perception.pixels import full_precision, grid_positions, rows_at

EMBEDDING, DESCRIPTOR = 4, 16
UNIT = 8.0
"""The unit of positions and radii, in pixels. It is about a small object's radius."""
SAME_KEY_LOG_ODDS = 3.0
"""The log odds that cells with equal keys are one object. Their squared distance is subtracted."""

Keys = Float[Tensor, "batch cells keys"]
"""A learned embedding, the centre that the cell votes for, and its object's log radius."""


class Maps(NamedTuple):
    """The student's outputs for each cell. A cell is 2 x 2 pixels."""

    foreground: Float[Tensor, "batch 4 rows columns"]
    """The log odds that each of a cell's pixels shows an object."""
    keys: Keys
    seed: Float[Tensor, "batch rows columns"]
    """The log odds that the cell's key would gather its whole object and nothing else."""
    descriptor: Float[Tensor, "batch descriptor rows/2 columns/2"]


class Student(nn.Module):
    """A U-Net down to a sixteenth of the image, and back up to a half."""

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            [
                convolution(3, 16, stride=2),
                nn.Sequential(convolution(16, 32, stride=2), convolution(32, 32)),
                nn.Sequential(convolution(32, 48, stride=2), convolution(48, 48)),
                nn.Sequential(convolution(48, 64, stride=2), convolution(64, 64, dilation=2)),
            ]
        )
        steps = [(64, 48), (48, 32), (32, 16)]
        self.narrow = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for coarse, fine in steps)
        self.up = nn.ModuleList(convolution(fine, fine) for _, fine in steps)
        self.describe = nn.Sequential(
            nn.Conv2d(32, 48, 1), nn.ReLU(inplace=True), nn.Conv2d(48, DESCRIPTOR, 1)
        )
        self.cells = nn.Conv2d(16, 4 + EMBEDDING + 4, 1)

    @property
    def has_learned(self) -> bool:
        norms = (module for module in self.modules() if isinstance(module, nn.BatchNorm2d))
        return bool(next(norms).num_batches_tracked)

    def forward(self, colours: Float[Tensor, "batch 3 height width"]) -> Maps:
        levels = [(4 * colours - 2).contiguous(memory_format=torch.channels_last)]
        for layer in self.down:
            levels.append(layer(levels[-1]))
        for level, narrow, up in zip((3, 2, 1), self.narrow, self.up, strict=True):
            rows, columns = levels[level].shape[2:]
            coarse = F.interpolate(narrow(levels[level + 1]), scale_factor=2)
            levels[level] = up(levels[level] + coarse[..., :rows, :columns])
        cells, descriptor = (
            self.cells(levels[1]).contiguous().float(),
            self.describe(levels[2]).float(),
        )
        with full_precision(cells):
            embedding, offset, log_radius = cells[:, 5:].flatten(2).split([EMBEDDING, 2, 1], 1)
            log_radius = log_radius.clamp(-2, 4)
            centre = cell_positions(cells).T + offset * log_radius.detach().exp()
            keys = torch.cat([embedding, centre, log_radius], 1).mT
        return Maps(2 * cells[:, :4], keys, cells[:, 4], descriptor / 4)


def cell_positions(grid: Float[Tensor, "... rows columns"]) -> Float[Tensor, "cells 2"]:
    """Each cell's x and y, measured from the image's centre in `UNIT`."""
    (rows, columns), (x, y) = grid.shape[-2:], grid_positions(grid).unbind(-1)
    return torch.stack([x * columns, y * rows], -1) / UNIT


def descriptors_at(maps: Maps, cell: Int[Tensor, "batch cells"]) -> Tensor:
    """Looks up the cells' descriptors, whose map has half the cells' resolution."""
    columns, table = maps.seed.shape[2], maps.descriptor.flatten(2).mT
    coarse = cell // columns // 2 * maps.descriptor.shape[3] + cell % columns // 2
    return rows_at(table, coarse)


def similarity(queries: Keys, keys: Keys) -> Float[Tensor, "batch queries cells"]:
    """The log odds that each cell belongs to each query's object.

    The distance between centre votes is divided by the object's radius.
    """
    own, centre, log_radius = queries.split([EMBEDDING, 2, 1], -1)
    embedding, vote, _ = keys.mT.split([EMBEDDING, 2, 1], 1)
    weight = (-2 * log_radius).exp()

    def squared(values: Tensor, axis: int) -> Tensor:
        return values.square().sum(axis, keepdim=True)

    # The two squared distances, multiplied out so that they take one matrix product.
    rest = SAME_KEY_LOG_ODDS - squared(own, 2) - weight * squared(centre, 2)
    left = [2 * own, 2 * weight * centre, -torch.ones_like(weight), -weight, rest]
    right = [embedding, vote, squared(embedding, 1), squared(vote, 1), torch.ones_like(vote[:, :1])]
    return torch.cat(left, 2) @ torch.cat(right, 1)


def convolution(inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )

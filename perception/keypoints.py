"""Sums up a whole view, for cameras that do not go through slots."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from perception.pixels import Features, positions_of


class Keypoints(nn.Module):
    """A spatial softmax: where in the view each of some learned features is."""

    def __init__(self, channels: int, count: int = 32) -> None:
        super().__init__()
        self.width = 2 * count
        self.detect = nn.Sequential(nn.Conv2d(channels, 64, 1), nn.SiLU(), nn.Conv2d(64, count, 1))

    def forward(self, features: Features) -> Float[Tensor, "batch width"]:
        height, width = features.shape[-2:]
        grid = positions_of(torch.arange(height * width, device=features.device), height, width)
        return (self.detect(features).flatten(2).float().softmax(-1) @ grid).flatten(1)

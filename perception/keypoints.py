"""Sums up a whole view, for cameras that do not go through slots."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from perception.pixels import Features, positions_of

KEYPOINTS = 32


class Keypoints(nn.Module):
    """A spatial softmax: where in the view each of some learned features is."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.detect = nn.Sequential(
            nn.Conv2d(channels, 48, 3, stride=2, padding=1), nn.SiLU(), nn.Conv2d(48, KEYPOINTS, 1)
        )

    def forward(self, features: Features) -> Float[Tensor, "batch 2*keypoints"]:
        maps = self.detect(features)
        height, width = maps.shape[-2:]
        grid = positions_of(torch.arange(height * width, device=features.device), height, width)
        return (maps.flatten(2).float().softmax(-1) @ grid).flatten(1)

"""Readouts turn a camera's dense features into the inputs of its tokens."""

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from perception.pixels import Features, full_precision, grid_positions

KEYPOINTS = 32


class Keypoints(nn.Module):
    """Spatial softmax, as in Diffusion Policy: the image position of each of some learned
    features."""

    token_count, width = 1, 2 * KEYPOINTS

    def __init__(self, channels: int, hidden_layer: bool, sharpness: float | None = None) -> None:
        """A hidden layer makes up for an encoder that is shallow or frozen.

        With a `sharpness`, each map is standardised to that deviation before the softmax.
        """
        super().__init__()
        self.sharpness = sharpness
        self.detect = nn.Sequential()
        if hidden_layer:
            self.detect.extend([nn.Conv2d(channels, 48, 3, stride=2, padding=1), nn.SiLU()])
        self.detect.append(nn.Conv2d(48 if hidden_layer else channels, KEYPOINTS, 1))

    def forward(self, features: Features) -> Float[Tensor, "batch 1 width"]:
        maps = self.detect(features)
        with full_precision(maps):
            logits = maps.flatten(2).float()
            if self.sharpness:
                logits = self.sharpness * F.layer_norm(logits, logits.shape[-1:])
            return (logits.softmax(-1) @ grid_positions(maps)).flatten(1)[:, None]


class Cells(nn.Module):
    """One token for each cell of the feature map, with its position, as in ACT."""

    def __init__(self, channels: int, rows: int, columns: int) -> None:
        super().__init__()
        self.token_count, self.width = rows * columns, channels + 2

    def forward(self, features: Features) -> Float[Tensor, "batch cells width"]:
        where = grid_positions(features).expand(len(features), -1, -1)
        return torch.cat([features.flatten(2).mT.float(), where], -1)

"""Learns, without labels, which pixels belong to one object.

Two faces of a block are side by side in nearly every frame; a block and the gripper only now and
then. So the keys are trained to tell neighbouring pixels from pixels of different frames. The
best such classifier outputs their pointwise mutual information, which is positive for things that
stay together and negative for things that merely meet.
"""

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

Colours = Float[Tensor, "batch pixels 3"]

KINSHIP = 3.0
"""The log odds that two pixels with the same key are one object. Squared distance lowers them."""


class Affinity(nn.Module):
    def __init__(self, width: int = 32, keys: int = 6) -> None:
        super().__init__()
        self.keys = keys
        self.net = nn.Sequential(
            nn.Linear(3, width),
            nn.ReLU(inplace=True),
            nn.Linear(width, width),
            nn.ReLU(inplace=True),
            nn.Linear(width, keys),
        )

    def forward(self, colours: Colours) -> Float[Tensor, "batch pixels keys"]:
        # Shade multiplies a colour, so after the logarithm it only moves the brightness.
        logs = (colours + 0.05).log()
        brightness = logs.mean(-1, keepdim=True)
        return 2 * self.net(3 * (logs - brightness) + brightness + 1).float()

    def loss(self, here: Colours, nearby: Colours, weight: Float[Tensor, "batch pixels"]) -> Tensor:
        """`weight` is the chance that both pixels of a pair show objects."""
        # Repainted pairs teach what holds for colours that the data lacks.
        paint = (0.6 * torch.randn_like(here)).exp()
        paint = torch.where(torch.rand_like(weight)[..., None] < 0.25, paint, 1)
        here, nearby = (here * paint).clamp(max=1), (nearby * paint).clamp(max=1)
        keys, neighbours = self(here), self(nearby)
        strangers = neighbours.roll((1, 1), (0, 1))
        both_objects = weight * weight.roll((1, 1), (0, 1))
        together = F.softplus(-_odds(keys, neighbours))
        apart = F.softplus(_odds(keys, strangers))
        # Without this, a new colour would join whichever known object it is nearest to.
        tint = F.normalize(torch.randn_like(here), dim=-1) * 0.3
        distinct = F.softplus(_odds(keys, self((nearby + tint).abs().clamp(max=1))))
        return _mean(together + 0.3 * distinct, weight) + _mean(apart, both_objects)


def _odds(first: Tensor, second: Tensor) -> Tensor:
    return KINSHIP - (first - second).square().sum(-1)


def _mean(values: Tensor, weight: Tensor) -> Tensor:
    return (values * weight).sum() / weight.sum().clamp(min=1)

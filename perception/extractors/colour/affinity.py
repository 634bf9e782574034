"""Learns, without labels, which pixels belong to one object.

Two faces of a block are adjacent in nearly every frame, and a block and the gripper only now and
then. So a contrastive loss trains each colour's key to tell adjacent pixels from pixels of
different frames. The best such classifier outputs their pointwise mutual information, which is
positive for colours that stay together and negative for colours that merely meet.
"""

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

Colours = Float[Tensor, "batch pixels 3"]

SAME_KEY_LOG_ODDS = 3.0
"""The log odds that pixels with equal keys are one object. Their squared distance is subtracted."""
REPAINTED_SHARE, REPAINT_NOISE = 0.25, 0.6
"""The share of pairs that get a random colour, and the deviation of its log gain."""
NEAR_COLOUR_DISTANCE, NEAR_COLOUR_WEIGHT = 0.3, 0.3
"""Colours this far apart form extra negative pairs, which have this weight in the loss."""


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
        """The contrastive loss. `weight` is the probability that both pixels of a pair are
        foreground."""
        # Repainted pairs teach what holds for colours that the data lacks.
        paint = (REPAINT_NOISE * torch.randn_like(here)).exp()
        paint = torch.where(torch.rand_like(weight)[..., None] < REPAINTED_SHARE, paint, 1)
        here, nearby = (here * paint).clamp(max=1), (nearby * paint).clamp(max=1)
        keys, neighbours = self(here), self(nearby)
        negatives = neighbours.roll((1, 1), (0, 1))
        both_objects = weight * weight.roll((1, 1), (0, 1))
        together = F.softplus(-_odds(keys, neighbours))
        apart = F.softplus(_odds(keys, negatives))
        # Without this, a new colour would join whichever known object it is nearest to.
        tint = F.normalize(torch.randn_like(here), dim=-1) * NEAR_COLOUR_DISTANCE
        distinct = F.softplus(_odds(keys, self((nearby + tint).abs().clamp(max=1))))
        return _mean(together + NEAR_COLOUR_WEIGHT * distinct, weight) + _mean(apart, both_objects)


def _odds(first: Tensor, second: Tensor) -> Tensor:
    return SAME_KEY_LOG_ODDS - (first - second).square().sum(-1)


def _mean(values: Tensor, weight: Tensor) -> Tensor:
    return (values * weight).sum() / weight.sum().clamp(min=1)

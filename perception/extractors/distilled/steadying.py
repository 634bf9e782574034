"""Estimates how far a camera has been bumped, from where the robot appears in its image.

One small network finds a keypoint on the robot, and another predicts that keypoint from the robot's
proprioception. The difference is the camera's shift. The keypoint needs no labels: the loss favours
one that moves far and is easy to predict, which is the hand.
"""

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from perception.extractors.base import State
from perception.extractors.distilled.student import convolution
from perception.pixels import full_precision, grid_positions, relight

Robot = Float[Tensor, "batch 4 rows columns"]
"""The robot's mask, then its colours with all else black."""
Points = Float[Tensor, "batch 2"]

DOUBT = 3.0
"""A measured shift of this many times the keypoint's noise is applied by about two thirds."""
NOISE_UPDATE_RATE = 0.02
"""The weight of one batch in the running estimate of that noise."""
LEAST_CELLS = 12
"""With fewer cells in its mask, the robot counts as out of view."""
MARGIN = 0.2
"""Training hides up to this share of each side, so that the keypoint is not where the arm
enters."""


class Steadier(nn.Module):
    noise: Tensor
    """How much the measured shift differs within an episode, where the camera stood still."""

    def __init__(self, state_width: int) -> None:
        super().__init__()
        self.heat = nn.Sequential(
            convolution(4, 16, stride=2),
            convolution(16, 16, dilation=2),
            convolution(16, 16, dilation=2),
            nn.Conv2d(16, 1, 1),
        )
        self.linear = nn.Linear(state_width, 2)
        self.bend = nn.Sequential(nn.Linear(state_width, 64), nn.SiLU(), nn.Linear(64, 2))
        self.register_buffer("noise", torch.ones(()))

    def forward(self, robot: Robot, state: State) -> Points:
        """The image's estimated shift, shrunk towards zero where noise could explain it."""
        shift = self._keypoint(robot) - self._expected(state)
        squared = shift.square().sum(-1, keepdim=True)
        belief = 1 - (-squared / (DOUBT * self.noise) ** 2).exp()
        return shift * belief * _is_seen(robot)[:, None]

    def loss(self, robot: Robot, state: State) -> Tensor:
        """Asks for a shift that is constant within an episode. Rows 2n and 2n + 1 share one."""
        is_usable = _is_seen(robot).view(-1, 2).all(1)
        if robot.is_cpu and not is_usable.any():  # A GPU would have to wait for the answer.
            return 0 * self.linear.bias.sum()

        def mean_length(vectors: Points) -> Tensor:
            return (vectors.norm(dim=-1) * is_usable).sum() / is_usable.sum().clamp(min=1)

        seen = self._keypoint(_varied(robot)).view(-1, 2, 2)
        shift = seen - self._expected(state).view(-1, 2, 2)
        wobble, travel = (mean_length(x.diff(dim=1)[:, 0]) + 1e-3 for x in (shift, seen))
        measured = _median(shift.detach().diff(dim=1)[:, 0].norm(dim=-1), is_usable) / 2**0.5
        self.noise.lerp_(measured.where(is_usable.any(), self.noise), NOISE_UPDATE_RATE)
        return (wobble / travel).log() + mean_length(shift.mean(1)) / travel.detach()

    def _keypoint(self, robot: Robot) -> Points:
        heat = self.heat(robot.contiguous(memory_format=torch.channels_last)).float()
        with full_precision(heat):
            cover = F.avg_pool2d(robot[:, :1], 2, ceil_mode=True)
            weight = (2 * heat + 2 * (cover + 1e-4).log()).flatten(1).softmax(1)
            return weight @ grid_positions(heat)

    def _expected(self, state: State) -> Points:
        with full_precision(state):
            return 0.2 * (self.linear(state) + self.bend(state))


def _median(values: Tensor, counted: Tensor) -> Tensor:
    """The median of the `counted` values. Torch's own would wait for the device to count them."""
    ordered, count = values.masked_fill(~counted, torch.inf).sort().values, counted.sum()
    lower, upper = ordered.gather(0, torch.stack([(count - 1).clamp(min=0), count]) // 2)
    return lower.lerp(upper, 0.5)


def _is_seen(robot: Robot) -> Tensor:
    return robot[:, 0].sum((1, 2)) > LEAST_CELLS


def _varied(robot: Robot) -> Robot:
    """Augments the robot's image with another light, and now and then hides a margin."""
    light = relight(torch.full_like(robot[:, None, 1:, 0, 0], 0.5), strength=2)[:, 0] / 0.5
    edges = 2 * MARGIN * (4 * torch.rand(2, len(robot), 1, 2, device=robot.device) - 3).clamp(min=0)
    position = grid_positions(robot)
    is_kept = ((position > edges[0] - 1) & (position < 1 - edges[1])).all(-1)
    return robot * F.pad(light, (1, 0), value=1)[..., None, None] * is_kept.view_as(robot[:, :1])

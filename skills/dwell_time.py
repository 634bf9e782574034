"""The selector's loss. It learns from where the demonstration went, with no object labels.

The objects that matter are those at which the robot spends its time, in the order in which it gets
to them. To know when it is at one, a map from image position to robot state is learned by asking
which of several scenes a path belongs to. This is a far clearer signal than the action loss.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn

from skills.layers import mlp
from skills.selector import BARRED

WAYPOINTS = 12
OTHER_SCENES = 4
SHARPNESS = 30.0
"""Nats of evidence for an object at which the whole episode is spent."""
PASSING = 0.1
"""The share of an episode that an object must hold to be worth a place after the first."""
DOUBT = 3.0
"""The most nats by which the selector's own opinion can outweigh one episode's evidence."""
ENDING = 0.15
"""The share of an episode that it counts as to end at an object, touched or not."""
NAMED, NAMED_FIRST = 0.15, 0.05
"""The same for being named in the instruction, and what the first name adds for the first place."""


class Candidates(NamedTuple):
    """What is known of one camera's slots."""

    origins: Float[Tensor, "batch slots 2"]
    """Where their objects stood when the episode began."""
    looks: Float[Tensor, "batch slots looks"]
    present: Bool[Tensor, "batch slots"]
    """Without the robot's own slot, which is always where the robot is."""
    mention: Int[Tensor, "batch slots"]
    """1 if the instruction names it first, 2 if second and so on, or else 0."""


class DwellTimeLoss(nn.Module):
    def __init__(
        self, looks_width: int, state_width: int, by_arrival: bool, flat: bool, all_evidence: bool
    ) -> None:
        """Without `by_arrival`, objects rank by the time spent at them, late time above all.

        That suits episodes which begin at the object of the task before. Unless the scene
        is `flat`, the map may bend, and slots whose looks never tell where the robot goes, such as
        a shadow's, learn to count for less. With `all_evidence`, names and endings count too, and
        the map may depend on the object, for its height or its handle, and on the robot's first
        state, for a camera that the robot carries.
        """
        super().__init__()
        self.by_arrival = by_arrival
        self.projection = nn.Parameter(torch.zeros(3, state_width))
        self.log_weight = nn.Parameter(torch.zeros(state_width))
        self.bend = self.prior = self.offset = None
        if not flat:
            self.bend, self.prior = _from_zero(2, state_width), mlp(looks_width, 32, 1)
        if all_evidence:
            self.offset = _from_zero(2 + looks_width + state_width, state_width)

    def forward(
        self,
        log_probs: Float[Tensor, "batch places slots+1"],
        slots: Candidates,
        start: Float[Tensor, "batch state"],
        waypoints: Float[Tensor, "batch waypoints state"],
    ) -> Tensor:
        with torch.autocast(start.device.type, enabled=False):
            at = self._whereabouts(slots, start, waypoints)
        calibration = -(at.sum(-1) + 0.1).log().mean()

        with torch.no_grad():
            early = torch.linspace(2, 0, at.shape[1], device=at.device)[:, None]
            first, later = ((early if self.by_arrival else 2 - early) * at).mean(1), at.mean(1)
            if self.offset is not None:
                named = NAMED * (slots.mention > 0)
                first = first + named + NAMED_FIRST * (slots.mention == 1)
                later = later + named + ENDING * at[:, -1]
            first, later = (x.masked_fill(~slots.present, -1) for x in (first, later))
            first, later = F.pad(first, (0, 1), value=-0.5), F.pad(later, (0, 1), value=PASSING)
            dwell = torch.stack([first, *[later] * (log_probs.shape[1] - 1)], 1)
            evidence = (SHARPNESS * dwell).masked_fill(log_probs < 0.9 * BARRED, -1e4)
            belief = (evidence + log_probs.clamp(min=-DOUBT)).softmax(-1)
        return calibration - (belief * log_probs).sum(-1).mean()

    def _whereabouts(
        self, slots: Candidates, start: Tensor, waypoints: Tensor
    ) -> Float[Tensor, "batch waypoints slots"]:
        """The chance that the robot is at each object, and not at one of another scene."""

        def with_others(part: Tensor) -> Tensor:
            return torch.cat([part.roll(shift, 0) for shift in range(1 + OTHER_SCENES)], 1)

        origins, looks, present, _ = slots
        # The factors suit these few parameters' pace to the policy's learning rate.
        weight = (5 * self.log_weight).exp()
        places = F.pad(origins, (0, 1), value=1) @ (5 * self.projection)
        prior = torch.zeros_like(origins[..., 0])
        if self.bend is not None and self.prior is not None:
            places, prior = places + self.bend(4 * origins), 5 * self.prior(looks)[..., 0]
        places, prior, present = map(with_others, (places, prior, present))
        if self.offset is not None:
            # Other scenes' objects get this episode's start too, or it would give the scene away.
            things = with_others(torch.cat([origins, looks], -1))
            robot = start[:, None].expand(-1, things.shape[1], -1)
            places = places + self.offset(torch.cat([things, robot], -1))
            # The start itself competes too, so that a stray piece of the robot explains nothing.
            places, prior = torch.cat([places, start[:, None]], 1), F.pad(prior, (0, 1))
            present = F.pad(present, (0, 1), value=True)
        places = places * weight
        nearness = 2 * (waypoints * weight) @ places.mT + (prior - places.square().sum(-1))[:, None]
        nearness = nearness.masked_fill(~present[:, None], -1e4)
        return nearness.softmax(-1)[..., : origins.shape[1]]


def _from_zero(inputs: int, outputs: int) -> nn.Sequential:
    network = mlp(inputs, 32, outputs)
    for weight in network[-1].parameters():
        nn.init.zeros_(weight)
    return network

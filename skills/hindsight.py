"""Teaches the selector from where the demonstration went, with no object labels.

The objects that matter are those at which the robot spends its time, in the order in which it gets
to them. To know when it is at one, a linear map from image position to robot state is learned by
asking which of several scenes a path belongs to. This is a far clearer signal than the action loss.
"""

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from skills.layers import mlp
from skills.selector import BARRED, Allowed, Selection

WAYPOINTS = 12
OTHER_SCENES = 4
SHARPNESS = 30.0
"""Nats of evidence for an object at which the whole episode is spent."""
PASSING = 0.1
"""The share of an episode that an object must hold to be worth a place after the first."""
DOUBT = 3.0
"""The most nats by which the selector's own opinion can outweigh one episode's evidence."""


class Hindsight(nn.Module):
    def __init__(self, looks_width: int, state_width: int, by_arrival: bool, flat: bool) -> None:
        """Without `by_arrival`, objects rank by the time spent at them, late time above all.

        That suits episodes which begin at the object of the task before. Unless the scene
        is `flat`, the map may bend, and slots whose looks never tell where the robot goes, such as
        a shadow's, learn to count for less.
        """
        super().__init__()
        self.by_arrival = by_arrival
        self.projection = nn.Parameter(torch.zeros(3, state_width))
        self.log_weight = nn.Parameter(torch.zeros(state_width))
        self.bend = self.prior = None
        if not flat:
            self.bend, self.prior = mlp(2, 32, state_width), mlp(looks_width, 32, 1)
            for weight in self.bend[-1].parameters():
                nn.init.zeros_(weight)

    def forward(
        self,
        selection: Selection,
        origins: Float[Tensor, "batch slots 2"],
        looks: Float[Tensor, "batch slots looks"],
        present: Allowed,
        waypoints: Float[Tensor, "batch waypoints state"],
    ) -> Tensor:
        """`origins` are where the slots' objects stood when the episode began."""
        assert selection.log_probs is not None
        with torch.autocast(origins.device.type, enabled=False):
            at = self._whereabouts(origins, looks, present, waypoints)
        calibration = -(at.sum(-1) + 0.1).log().mean()

        with torch.no_grad():
            early = torch.linspace(2, 0, at.shape[1], device=at.device)[:, None]
            first = F.pad(
                ((early if self.by_arrival else 2 - early) * at).mean(1), (0, 1), value=-1
            )
            later = F.pad(at.mean(1), (0, 1), value=PASSING)
            dwell = torch.stack([first, *[later] * (selection.index.shape[1] - 1)], 1)
            evidence = (SHARPNESS * dwell).masked_fill(selection.log_probs < 0.9 * BARRED, -1e4)
            belief = (evidence + selection.log_probs.clamp(min=-DOUBT)).softmax(-1)
        return calibration - (belief * selection.log_probs).sum(-1).mean()

    def _whereabouts(
        self, origins: Tensor, looks: Tensor, present: Allowed, waypoints: Tensor
    ) -> Float[Tensor, "batch waypoints slots"]:
        """The chance that the robot is at each object, and not at one of another scene."""
        # The factors suit these few parameters' pace to the policy's learning rate.
        weight = (5 * self.log_weight).exp()
        places = F.pad(origins, (0, 1), value=1) @ (5 * self.projection)
        prior = torch.zeros_like(origins[..., 0])
        if self.bend is not None and self.prior is not None:
            places, prior = places + self.bend(4 * origins), 5 * self.prior(looks)[..., 0]
        places, prior, present = (
            torch.cat([part.roll(shift, 0) for shift in range(1 + OTHER_SCENES)], 1)
            for part in (places * weight, prior, present)
        )
        nearness = 2 * (waypoints * weight) @ places.mT + (prior - places.square().sum(-1))[:, None]
        return nearness.masked_fill(~present[:, None], -1e4).softmax(-1)[..., : origins.shape[1]]

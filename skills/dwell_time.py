"""The selector loss: a dwell-time loss, which recipes call `hindsight`.

The selector's loss needs no object labels. The objects that matter are those at which the robot
spends its time, in the order in which it reaches them. To tell when it is at an object, a map from
image position to proprioception is learned contrastively, against other scenes' objects. This is a
far clearer signal than the action loss.
"""

from typing import Literal, NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn

from skills.layers import mlp
from skills.selector import BARRED

Order = Literal["arrival", "time", "mention"]

WAYPOINTS = 12
"""How many of an episode's states, evenly spaced, stand for the robot's path."""
OTHER_SCENES = 4
"""How many other samples of the batch supply the negatives."""
SHARPNESS = 30.0
"""The evidence, in nats, for an object at which the robot spends the whole episode."""
PASSING = 0.1
"""The share of an episode that must be spent at an object to select it after the first."""
FIRST_VACANCY = -0.5
"""Stands for the time spent at no object, for the first pick. Any object beats it."""
MOST_PRIOR_NATS = 3.0
"""The most by which the selector's own prediction can outweigh one episode's evidence."""
ENDING = 0.15
"""Ending at an object counts as spending this share of the episode there, touched or not."""
NAMED, NAMED_FIRST = 0.15, 0.05
"""Being named in the instruction counts as `NAMED`. Being named first adds `NAMED_FIRST`, for the
first selected slot."""
IN_ORDER, UNMENTIONED = 1.0, 0.15
"""Under the order "mention": what an object gains at its own place in the order and loses at an
earlier one, and what it loses if it has a name that the instruction leaves out. The last is
small, since the instruction may call it by another name."""
GAIN = 5
"""Multiplies this loss's few parameters, so that they learn fast enough at the policy's rate."""


class Candidates(NamedTuple):
    """One camera's slots, as the loss needs them."""

    origins: Float[Tensor, "batch slots 2"]
    """Each object's position in the image when the episode began."""
    looks: Float[Tensor, "batch slots looks"]
    present: Bool[Tensor, "batch slots"]
    """Which slots may be selected. The robot's own is left out, since the robot is always there."""
    mention: Int[Tensor, "batch slots"]
    """1 if the instruction names it first, 2 if second and so on. It is -1 if the instruction
    names only other things, and 0 if it names none or the slot has no name."""


class DwellTimeLoss(nn.Module):
    def __init__(
        self,
        looks_width: int,
        state_width: int,
        order: Order,
        flat: bool,
        all_evidence: bool,
        arms: int = 1,
        empty: bool = True,
    ) -> None:
        """The options are the selector's `order`, `flat`, `evidence`, `arms` and `empty`.

        The first selected slot is decided by early dwell time, or by late time under the order
        "time". Under "mention", names come before either.

        Unless the scene is `flat`, the map may be nonlinear, and slots whose appearance never
        predicts the robot's path, such as shadows, learn to count for less. With `all_evidence`,
        names and endings count too. The map may then also depend on the object, for its height or
        its handle, and on the robot's first state, for a camera that the robot carries.
        """
        super().__init__()
        self.order, self.arms, self.empty = order, arms, empty
        self.projection = nn.Parameter(torch.zeros(3, state_width))
        self.log_weight = nn.Parameter(torch.zeros(state_width))
        self.bend = self.prior = self.offset = None
        if not flat:
            self.bend, self.prior = _zero_initialised(2, state_width), mlp(looks_width, 32, 1)
        if all_evidence:
            self.offset = _zero_initialised(2 + looks_width + state_width, state_width)

    def forward(
        self,
        log_probs: Float[Tensor, "batch selected slots+1"],
        slots: Candidates,
        start: Float[Tensor, "batch state"],
        waypoints: Float[Tensor, "batch waypoints state"],
    ) -> Tensor:
        """The map's contrastive loss, plus the selection's cross-entropy against the dwell
        times."""
        width = start.shape[1]
        arm_of = torch.arange(width, device=start.device) * self.arms // width
        # Two arms are at two objects at once, so each has its own dwell times and its own picks.
        with torch.autocast(start.device.type, enabled=False):
            at = torch.stack(
                [
                    self._dwell_probabilities(slots, start, waypoints, arm_of == arm)
                    for arm in range(self.arms)
                ]
            )
        calibration = -(at.sum(-1) + 0.1).log().mean()
        # No pick can follow an empty one, so an arm without an object goes last.
        is_idle = at.mean(2, keepdim=True).amax(3, keepdim=True) <= PASSING
        at = at.take_along_dim(is_idle.int().argsort(dim=0, stable=True), 0)
        picks = [log_probs[:, arm :: self.arms] for arm in range(self.arms)]
        fits = [self._belief(own, slots, p) * p for own, p in zip(at, picks, strict=True)]
        # Where a place must be filled and nothing here speaks for a slot, the action loss decides.
        return calibration - torch.cat(fits, 1)[..., : None if self.empty else -1].sum(-1).mean()

    @torch.no_grad()
    def _belief(self, at: Tensor, slots: Candidates, log_probs: Tensor) -> Tensor:
        """What each pick should be, from the dwell times and the selector's own prediction."""
        early = torch.linspace(2, 0, at.shape[1], device=at.device)[:, None]
        first, later = ((2 - early if self.order == "time" else early) * at).mean(1), at.mean(1)
        if self.offset is not None:
            named = NAMED * (slots.mention > 0)
            first = first + named + NAMED_FIRST * (slots.mention == 1)
            later = later + named + ENDING * at[:, -1]
        first, later = (x.masked_fill(~slots.present, -1) for x in (first, later))
        # One of several arms may have no object.
        first = F.pad(first, (0, 1), value=FIRST_VACANCY if self.arms == 1 else PASSING)
        later = F.pad(later, (0, 1), value=PASSING)
        dwell = torch.stack([first, *[later] * (log_probs.shape[1] - 1)], 1)
        if self.order == "mention":
            dwell = dwell + _by_mention(slots.mention, picks=log_probs.shape[1])
        evidence = (SHARPNESS * dwell).masked_fill(log_probs < 0.9 * BARRED, -1e4)
        return (evidence + log_probs.clamp(min=-MOST_PRIOR_NATS)).softmax(-1)

    def _dwell_probabilities(
        self, slots: Candidates, start: Tensor, waypoints: Tensor, columns: Bool[Tensor, " state"]
    ) -> Float[Tensor, "batch waypoints slots"]:
        """The probability that the robot is at each object, rather than at one of another scene."""

        def with_others(part: Tensor) -> Tensor:
            return torch.cat([part.roll(shift, 0) for shift in range(1 + OTHER_SCENES)], 1)

        origins, looks, present, _ = slots
        weight = (GAIN * self.log_weight).exp() * columns
        poses = F.pad(origins, (0, 1), value=1) @ (GAIN * self.projection)
        prior = torch.zeros_like(origins[..., 0])
        if self.bend is not None and self.prior is not None:
            poses, prior = poses + self.bend(4 * origins), GAIN * self.prior(looks)[..., 0]
        poses, prior, present = map(with_others, (poses, prior, present))
        if self.offset is not None:
            # The negatives get this episode's start too, or the start would identify the positives.
            objects = with_others(torch.cat([origins, looks], -1))
            robot = start[:, None].expand(-1, objects.shape[1], -1)
            poses = poses + self.offset(torch.cat([objects, robot], -1))
            # The start itself competes too, so that a stray piece of the robot explains nothing.
            poses, prior = torch.cat([poses, start[:, None]], 1), F.pad(prior, (0, 1))
            present = F.pad(present, (0, 1), value=True)
        poses = poses * weight
        nearness = 2 * (waypoints * weight) @ poses.mT + (prior - poses.square().sum(-1))[:, None]
        nearness = nearness.masked_fill(~present[:, None], -1e4)
        return nearness.softmax(-1)[..., : origins.shape[1]]


def _by_mention(
    mention: Int[Tensor, "batch slots"], picks: int
) -> Float[Tensor, "batch picks slots+1"]:
    """The evidence for each pick. Where names count, the first may stay empty as the later may."""
    place, mention = torch.arange(1, picks + 1, device=mention.device)[:, None], mention[:, None]
    is_reserved = (mention > place) & (mention <= picks)
    bonus = IN_ORDER * ((mention == place).float() - is_reserved.float())
    vacancy = (place == 1) * (mention != 0).any(-1, keepdim=True) * (PASSING - FIRST_VACANCY)
    return torch.cat([bonus - UNMENTIONED * (mention < 0), vacancy], -1)


def _zero_initialised(inputs: int, outputs: int) -> nn.Sequential:
    """An MLP whose output starts at zero."""
    network = mlp(inputs, 32, outputs)
    for weight in network[-1].parameters():
        nn.init.zeros_(weight)
    return network

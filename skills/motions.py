"""Labels chunks with skills that were found in the data, whatever kind of actions it has.

A chunk's *motion* is how fast it moves each column of the action, followed by six numbers for each
arm whose kinematics are known: how fast its hand moves along and around x, y and z. A skill is a
direction in that space, scaled so that a brisk motion has a *strength* of 1.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float, Int
from torch import Tensor

from skills.condition import Actions
from skills.kinematics import Chain, hand_velocity, joint_speeds

STILL, CLEAR = 0.05, 0.2
"""Below the first strength a chunk shows no skill. From the second, it is a clear example."""
NO_SKILL = -1

Action = Float[Tensor, "batch action"]


class Chunks(NamedTuple):
    """Actions in the data's own units, and where they start from."""

    actions: Actions
    valid: Bool[Tensor, "batch horizon"]
    previous: Action
    state: Float[Tensor, "batch state"]

    def first(self, steps: int) -> "Chunks":
        return self._replace(actions=self.actions[:, :steps], valid=self.valid[:, :steps])

    def replaced(self, where: Bool[Tensor, " batch"], other: "Chunks") -> "Chunks":
        return self._replace(
            actions=torch.where(where[:, None, None], other.actions, self.actions),
            valid=torch.where(where[:, None], other.valid, self.valid),
        )


class Labels(NamedTuple):
    skill: Int[Tensor, " batch"]
    """`NO_SKILL` where the robot stands still."""
    strength: Float[Tensor, " batch"]


class DrivenArm(NamedTuple):
    """An arm, and how its joints are read from the data."""

    chain: Chain
    state_columns: Int[Tensor, " joints"]
    units: Float[Tensor, " joints"]
    """Radians or metres for each unit of the state."""
    action_columns: Int[Tensor, " joints"]
    gains: Float[Tensor, " joints"]
    """Radians or metres for each unit of a column's motion."""


@dataclass(frozen=True)
class Motions:
    """Labelling uses no matrix product, so mixed precision changes no label."""

    is_speed: Bool[Tensor, " action"]
    """The other columns are positions or settings, which move by changing."""
    periods: Float[Tensor, " action"]
    """Of each angle that wraps, or else 0."""
    low: Float[Tensor, " action"]
    high: Float[Tensor, " action"]
    """The demonstrated range of each position or setting that does not wrap."""
    arms: tuple[DrivenArm, ...]
    directions: Float[Tensor, "skills motion"]
    is_signed: Bool[Tensor, " skills"]
    """An unsigned skill is any motion in its direction's columns."""

    def of(self, chunks: Chunks) -> Float[Tensor, "batch motion"]:
        """Each chunk's motion, for one step."""
        actions, valid, previous, state = chunks
        steps = valid.sum(1, keepdim=True).clamp(min=1)
        changes = actions.diff(dim=1, prepend=previous[:, None])
        changes = changes - self.periods * (changes / self.periods).round().nan_to_num(0, 0, 0)
        parts = [(torch.where(self.is_speed, actions, changes) * valid[..., None]).sum(1) / steps]
        for arm in self.arms:
            speeds = parts[0][:, arm.action_columns] * arm.gains
            halfway = state[:, arm.state_columns] * arm.units + speeds * steps / 2
            parts.append(hand_velocity(arm.chain, halfway, speeds))
        return torch.cat(parts, -1)

    def label(self, chunks: Chunks) -> Labels:
        """The skill that each chunk shows most strongly."""
        terms = self.of(chunks)[:, None] * self.directions
        strength, skill = torch.where(self.is_signed, terms.sum(-1), terms.norm(dim=-1)).max(-1)
        return Labels(skill.masked_fill(strength < STILL, NO_SKILL), strength)

    def carried_over(self, chunks: Chunks, donor: Int[Tensor, " batch"]) -> Chunks:
        """Each donor's motion, made from where its receiver stands."""
        shift = (chunks.previous - chunks.previous[donor]).masked_fill(self.is_speed, 0)
        actions = chunks.actions[donor] + shift[:, None]
        return chunks._replace(actions=actions, valid=chunks.valid[donor])

    def by_kinematics(
        self, chunks: Chunks, skill: Int[Tensor, " batch"], strength: float
    ) -> Chunks:
        """Chunks that move a hand steadily as the skill says, and hold all else still.

        An unsigned skill goes the way that the hand was going, or from rest the positive way.
        """
        action, horizon = len(self.is_speed), chunks.actions.shape[1]
        weights = self.directions.abs().amax(0)
        way = self.directions[skill].sign()
        going = weights * self.of(chunks) + 1e-6
        way = torch.where(self.is_signed[skill, None], way, way * going)
        wanted, rates = strength * F.normalize(way, dim=-1), torch.zeros_like(chunks.previous)
        for n, arm in enumerate(self.arms):
            own, is_free = slice(action + 6 * n, action + 6 * (n + 1)), arm.gains != 0
            positions = chunks.state[:, arm.state_columns] * arm.units
            speeds = joint_speeds(arm.chain, positions, wanted[:, own], weights[own], is_free)
            rates.index_add_(1, arm.action_columns, torch.where(is_free, speeds / arm.gains, 0))
        steps = torch.arange(1, horizon + 1, device=rates.device)[:, None]
        ramps = chunks.previous[:, None] + steps * rates[:, None]
        actions = torch.where(self.is_speed, rates[:, None], ramps)
        return chunks._replace(actions=actions, valid=torch.ones_like(chunks.valid))

    @property
    def moves_a_hand(self) -> Bool[Tensor, " skills"]:
        return self.directions[:, len(self.is_speed) :].any(-1)

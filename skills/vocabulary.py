"""Labels each chunk of demonstrated actions with the listed skill that its motion shows."""

from collections.abc import Sequence
from typing import Protocol

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

LEAST_THROW = 0.5
"""A switch counts as thrown if its column changes by more than this."""


class Skill(Protocol):
    @property
    def columns(self) -> Sequence[int]:
        """The action's columns that this skill moves."""

    @property
    def sign(self) -> int:
        """The direction, for a single column; 0 for any."""

    @property
    def switch(self) -> bool:
        """The column holds a setting, as a gripper's does, and the skill is to change it."""

    @property
    def state_column(self) -> int | None:
        """Where the robot's state tells the switch's present setting, if it does."""


def settings_before(
    skills: Sequence[Skill],
    previous: Float[Tensor, "batch action"],
    state: Float[Tensor, "batch state"],
) -> Float[Tensor, "batch action"]:
    """The previous action, with switches read from the state: a first step has none before it."""
    previous = previous.clone()
    for skill in skills:
        if skill.state_column is not None:
            for column in skill.columns:
                previous[:, column] = state[:, skill.state_column]
    return previous


def label_chunks(
    skills: Sequence[Skill],
    actions: Float[Tensor, "batch steps action"],
    valid: Bool[Tensor, "batch steps"],
    previous: Float[Tensor, "batch action"],
) -> Int[Tensor, " batch"]:
    """The index of the switch skill that the chunk throws, or else of its largest mean motion."""
    mean = (actions * valid[..., None]).sum(1) / valid.sum(1, keepdim=True).clamp(min=1)
    change = (actions - previous[:, None]) * valid[..., None]
    strengths = []
    for skill in skills:
        if skill.switch:
            thrown = _size(change, skill).amax(1) > LEAST_THROW
            strengths.append(torch.where(thrown, torch.inf, -torch.inf))
        else:
            strengths.append(_size(mean, skill))
    return torch.stack(strengths, -1).argmax(-1)


def _size(motion: Tensor, skill: Skill) -> Tensor:
    """How far the motion goes in the skill's columns and direction."""
    # Indexing by a list would copy the list to the GPU, and wait for it.
    own = torch.stack([motion[..., column] for column in skill.columns], -1)
    return skill.sign * own.sum(-1) if skill.sign else own.norm(dim=-1)

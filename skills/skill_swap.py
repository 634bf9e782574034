"""Skill-swap augmentation, which makes the head obey the skill that it is given.

In demonstrations the scene already implies the skill, so a head would learn to ignore it. Some
samples therefore get a skill that makes no sense there, with another sample's chunk of that skill.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from skills.vocabulary import Skill

UNLIKELY = 0.02
"""Only skills less likely than this are swapped in, so that plausible ones keep their meaning."""


class Targets(NamedTuple):
    skill: Int[Tensor, " batch"]
    actions: Float[Tensor, "batch horizon action"]
    valid: Bool[Tensor, "batch horizon"]


def swap_skills(
    skills: Sequence[Skill],
    targets: Targets,
    probs: Float[Tensor, "batch skills"],
    previous: Float[Tensor, "batch action"],
    share: float,
) -> Targets:
    """Gives a `share` of the samples the targets of another sample, whose skill is unlikely
    here."""
    labels, own = targets.skill, torch.arange(len(probs), device=probs.device)
    suitable = (probs[:, labels] < UNLIKELY) & (labels != labels[:, None])
    evenly = suitable / (labels == labels[:, None]).sum(-1)
    swapped = (torch.rand_like(probs[:, 0]) < share) & suitable.any(-1)
    donor = torch.where(swapped, torch.multinomial(evenly + 1e-12, 1)[:, 0], own)
    skill, actions, valid = (part[donor] for part in targets)
    # A switch keeps this sample's own setting, unless the new skill is to change it.
    switches = [(n, column) for n, s in enumerate(skills) if s.switch for column in s.columns]
    settings = previous.clone()
    for index, column in switches:
        values = actions[..., column]
        thrown = values.amin(1) if skills[index].sign < 0 else values.amax(1)
        settings[:, column] = torch.where(skill == index, thrown, settings[:, column])
    for _, column in switches:
        held = settings[:, column, None]
        actions[..., column] = torch.where(swapped[:, None], held, actions[..., column])
    return Targets(skill, actions, valid)

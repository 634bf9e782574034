"""Makes the head obey the skill that it is given.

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
    labels, own = targets.skill, torch.arange(len(probs), device=probs.device)
    suitable = (probs[:, labels] < UNLIKELY) & (labels != labels[:, None])
    evenly = suitable / labels.bincount()[labels]
    swapped = (torch.rand_like(probs[:, 0]) < share) & suitable.any(-1)
    donor = torch.where(swapped, torch.multinomial(evenly + 1e-12, 1)[:, 0], own)
    skill, actions, valid = (part[donor] for part in targets)
    # A switch stays as this robot has it, unless throwing it is the skill.
    switches = [(index, list(s.columns)) for index, s in enumerate(skills) if s.switch]
    settings = previous.clone()
    for index, columns in switches:
        extremes = actions[..., columns].amax(1), actions[..., columns].amin(1)
        thrown = extremes[skills[index].sign < 0]
        settings[:, columns] = torch.where((skill == index)[:, None], thrown, settings[:, columns])
    for _, columns in switches:
        held = settings[:, None, columns]
        actions[..., columns] = torch.where(swapped[:, None, None], held, actions[..., columns])
    return Targets(skill, actions, valid)

"""Skill-swap augmentation, which makes the head obey the skill that it is given.

In demonstrations the scene already implies the skill, so a head would learn to ignore it. Some
samples therefore get a skill that makes no sense there, with another sample's chunk of that skill.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from skills.motions import CLEAR, Chunks, Labels, Motions
from skills.vocabulary import Skill

UNLIKELY = 0.02
"""Only skills less likely than this are swapped in, so that plausible ones keep their meaning."""
STEADY = 0.5
"""The strength of a motion that is worked out by kinematics."""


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
    swapped, donor = _donors(targets.skill, probs, share)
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


def swap_motions(
    motions: Motions,
    chunks: Chunks,
    labels: Labels,
    probs: Float[Tensor, "batch skills"],
    share: float,
    executed: int,
) -> Targets:
    """Does the same for found skills, whose actions may be position targets.

    The other sample's motion is made from this one's pose. A hand's motion is worked out by
    kinematics instead, since the same joints move it another way in another pose. An arm cannot
    make every motion, so the result is labelled anew from its first `executed` steps.
    """
    is_hand, may_give = motions.moves_a_hand, labels.strength >= CLEAR
    _, donor = _donors(labels.skill, probs, 1.0, may_give & ~is_hand[labels.skill])
    moved = motions.carried_over(chunks, donor)
    if motions.arms:
        wanted = torch.multinomial((probs < UNLIKELY) + 1e-12, 1)[:, 0]
        moved = moved.replaced(is_hand[wanted], motions.by_kinematics(chunks, wanted, STEADY))
    skill, strength = motions.label(moved.first(executed))
    swapped = (torch.rand_like(probs[:, 0]) < share) & (skill != labels.skill) & (strength >= CLEAR)
    swapped &= probs.gather(1, skill.clamp(min=0)[:, None])[:, 0] < UNLIKELY
    # A gripper that is told to open while it is open learns to stay so.
    reachable = moved._replace(actions=moved.actions.clamp(motions.low, motions.high))
    actions, valid, *_ = chunks.replaced(swapped, reachable)
    return Targets(torch.where(swapped, skill, labels.skill), actions, valid)


def _donors(
    labels: Int[Tensor, " batch"],
    probs: Float[Tensor, "batch skills"],
    share: float,
    may_give: Bool[Tensor, " batch"] | bool = True,
) -> tuple[Bool[Tensor, " batch"], Int[Tensor, " batch"]]:
    """Which samples are swapped, and whose targets each gets. Every skill is given as often."""
    own = torch.arange(len(probs), device=probs.device)
    suitable = (probs[:, labels] < UNLIKELY) & (labels != labels[:, None]) & may_give
    evenly = suitable / ((labels == labels[:, None]) & may_give).sum(-1).clamp(min=1)
    swapped = (torch.rand_like(probs[:, 0]) < share) & suitable.any(-1)
    return swapped, torch.where(swapped, torch.multinomial(evenly + 1e-12, 1)[:, 0], own)

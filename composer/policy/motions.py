"""Turns a stored vocabulary into the tensors that label chunks."""

from collections.abc import Sequence
from functools import lru_cache

import torch
from torch import Tensor

from composer.policy.envelope import Facts
from composer.policy.vocabulary import Arm, Vocabulary
from skills.kinematics import Chain
from skills.motions import DrivenArm, Motions

CPU = torch.device("cpu")


@lru_cache(8)
def motions_of(vocabulary: Vocabulary, device: torch.device = CPU) -> Motions:
    """Cached, so that a training step copies nothing to its device."""

    def each(parts: Sequence[Facts], *names: str) -> list[Tensor]:
        return [torch.tensor([getattr(p, name) for p in parts], device=device) for name in names]

    def driven(arm: Arm) -> DrivenArm:
        (axes, anchors), tip = each(arm.joints, "axis", "anchor"), each([arm], "tip")[0][0]
        chain = Chain(axes, anchors, tuple(joint.slides for joint in arm.joints), tip)
        return DrivenArm(chain, *each(arm.joints, "state_column", "unit", "action_column", "gain"))

    directions = torch.zeros(len(vocabulary.directions), vocabulary.width)
    for row, direction in zip(directions, vocabulary.directions, strict=True):
        for column, weight in direction.weights:
            row[column] = weight
    is_speed, periods, low, high = each(vocabulary.columns, "is_speed", "period", "low", "high")
    (is_signed,) = each(vocabulary.directions, "is_signed")
    arms = tuple(map(driven, vocabulary.arms))
    return Motions(is_speed, periods, low, high, arms, directions.to(device), is_signed)

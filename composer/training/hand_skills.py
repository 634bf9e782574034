"""The six motions of a hand, for arms whose kinematics are known."""

from collections.abc import Sequence

import numpy as np

from composer.policy.vocabulary import HAND_COLUMNS, Arm
from composer.training.sampled_motions import Named, direction, per_pace

HAND_SKILLS = {
    "roll": ([3], 0),
    "yaw": ([5], 0),
    "rotate": ([4], 0),
    "translate": ([0, 1], 0),
    "move up": ([2], 1),
    "move down": ([2], -1),
}
"""Columns of a hand's velocity, and a sign or 0 for any, as in the `calvin` preset."""
LEVER = 0.2
"""A turn of the hand counts as the path of a point this share of the arm's length away."""


def hand_skills(arms: Sequence[Arm], sides: Sequence[str], motion: np.ndarray) -> Named:
    """`motion` ends with the hands' columns. Several arms are named by `sides`, or numbered."""
    is_sided = len(set(sides) - {""}) == len(arms)
    skills = Named()
    for n, (arm, side) in enumerate(zip(arms, sides, strict=True)):
        first = motion.shape[1] - HAND_COLUMNS * (len(arms) - n)
        points = [*(joint.anchor for joint in arm.joints), arm.tip]
        length = np.linalg.norm(np.diff(points, axis=0), axis=1).sum()
        scales = np.repeat([1, LEVER * length], 3)
        velocity = motion[:, first : first + HAND_COLUMNS] * scales
        scales *= per_pace(np.linalg.norm(velocity, axis=1, keepdims=True))
        whose = "" if len(arms) == 1 else f"{side} arm: " if is_sided else f"arm {n + 1}: "
        for name, (columns, sign) in HAND_SKILLS.items():
            weights = {first + column: (sign or 1) * scales[column] for column in columns}
            skills[whose + name] = direction(weights, is_signed=bool(sign))
    return skills

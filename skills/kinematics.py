"""How an arm's hand moves when its joints do, and the reverse."""

from typing import NamedTuple

import torch
from jaxtyping import Bool, Float
from torch import Tensor

DAMPING = 0.003
"""Trades the accuracy of `joint_speeds` against speeds that grow near a singular pose."""

Vectors = Float[Tensor, "batch 3"]


class Chain(NamedTuple):
    """An arm from its base outwards, in the base's frame, with every joint at 0."""

    axes: Float[Tensor, "joints 3"]
    anchors: Float[Tensor, "joints 3"]
    slides: tuple[bool, ...]
    """Whether each joint moves along its axis, and not around it."""
    tip: Float[Tensor, "3"]


def hand_velocity(
    chain: Chain, positions: Float[Tensor, "batch joints"], speeds: Float[Tensor, "batch joints"]
) -> Float[Tensor, "batch 6"]:
    """The tip's velocity along x, y and z, and then the hand's around them."""
    tip = chain.tip.expand(len(positions), 3)
    linear, angular = torch.zeros_like(tip), torch.zeros_like(tip)
    # From the hand inwards, since each joint carries all that lies beyond it.
    for joint in reversed(range(len(chain.slides))):
        axis, anchor = chain.axes[joint, None], chain.anchors[joint]
        position, speed = positions[:, joint, None], speeds[:, joint, None]
        if chain.slides[joint]:
            tip, linear = tip + position * axis, linear + speed * axis
        else:
            lever, linear, angular = (
                _turned(vectors, axis, position) for vectors in (tip - anchor, linear, angular)
            )
            tip, angular = anchor + lever, angular + speed * axis
            linear = linear + speed * torch.linalg.cross(axis, lever)
    return torch.cat([linear, angular], -1)


def joint_speeds(
    chain: Chain,
    positions: Float[Tensor, "batch joints"],
    wanted: Float[Tensor, "batch 6"],
    weights: Float[Tensor, "6"],
    is_free: Bool[Tensor, " joints"],
) -> Float[Tensor, "batch joints"]:
    """By damped least squares, speeds that bring `weights * hand_velocity` nearest to `wanted`."""
    count, joints = positions.shape
    each = torch.eye(joints, device=positions.device)
    alone = (each * is_free).repeat(count, 1)
    effects = weights * hand_velocity(chain, positions.repeat_interleave(joints, 0), alone)
    effects = effects.view(count, joints, 6)
    with torch.autocast(positions.device.type, enabled=False):
        damping = DAMPING * effects.square().sum(-1).mean(-1)[:, None, None] * each
        solved = torch.linalg.solve_ex(effects @ effects.mT + damping, effects @ wanted[..., None])
    return solved.result[..., 0]


def _turned(vectors: Vectors, axis: Tensor, angle: Tensor) -> Vectors:
    """Rodrigues' formula."""
    along = axis * (axis * vectors).sum(-1, keepdim=True)
    return along + angle.cos() * (vectors - along) + angle.sin() * torch.linalg.cross(axis, vectors)

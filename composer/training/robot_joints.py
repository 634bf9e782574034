"""Matches a robot file's joints with the data's columns, and works out their units."""

import math

import numpy as np
from scipy.optimize import linear_sum_assignment

from composer.data.column_names import KIND, SPEED, gripper_in, short_names, words
from composer.data.columns import correlations
from composer.policy.spec import Spec
from composer.policy.vocabulary import Arm, Joint, Vector
from composer.system.errors import InputError
from composer.training.robot_file import FileArm, FileJoint
from composer.training.sampled_motions import Sample, rounded

UNITS = {False: {"radians": 1.0, "degrees": math.pi / 180}, True: {"metres": 1.0, "mm": 1e-3}}
"""For joints that turn, and for those that slide. The first that fits the limits is taken."""
SLACK = 0.1
"""Calibration may put a joint beyond its limits by this share of its range."""
DRIVES = 0.5
"""The correlation from which an action column's motion is that of a joint."""
WITHOUT = "Or leave out data.robot, and skills are named from the columns."


def driven_arms(
    arms: list[FileArm], spec: Spec, sample: Sample, motion: np.ndarray
) -> tuple[list[FileArm], tuple[Arm, ...], str]:
    """The arms that the data moves, their stored form, and an account. `motion` is the action's."""
    arms, columns = _state_columns(arms, spec)
    joints = {joint.name: joint for arm in arms for joint in arm.joints}
    names, state = short_names(spec.state_names, spec.state), sample.chunks.state.numpy()
    units = {
        slides: _unit([(j, state[:, columns[n]]) for n, j in joints.items() if j.slides == slides])
        for slides in sorted({joint.slides for joint in joints.values()})
    }
    drivers = dict(
        zip(columns, _drivers(sample.travel[:, [*columns.values()]], motion), strict=True)
    )

    def stored(joint: FileJoint) -> Joint:
        unit, (driver, gain) = UNITS[joint.slides][units[joint.slides]], drivers[joint.name]
        return Joint(
            axis=_vector(joint.axis),
            anchor=_vector(joint.anchor),
            slides=bool(joint.slides),
            state_column=columns[joint.name],
            unit=unit,
            action_column=driver,
            gain=rounded(gain * unit),
        )

    listed = ", ".join(names[column] for column in columns.values())
    account = f"Its joints are the state's {listed}, in {' and '.join(units.values())}."
    driven = (Arm(joints=tuple(map(stored, arm.joints)), tip=_vector(arm.tip)) for arm in arms)
    return arms, tuple(driven), account


def _state_columns(arms: list[FileArm], spec: Spec) -> tuple[list[FileArm], dict[str, int]]:
    """By their names if those fit whole arms, or else in the file's order."""
    names = spec.state_names or [""] * spec.state
    usable = [c for c, name in enumerate(names) if not (gripper_in(name) or words(name) & SPEED)]

    def named(joint: FileJoint) -> int:
        own, said = words(joint.name), {c: words(KIND.sub("", names[c])) for c in usable}
        alike = [c for c in usable if own and said[c] and (own <= said[c] or said[c] <= own)]
        return min(alike, key=lambda column: len(own ^ said[column]), default=-1)

    whole = [arm for arm in arms if -1 not in map(named, arm.joints)]
    columns = {joint.name: named(joint) for arm in whole for joint in arm.joints}
    if whole and len(set(columns.values())) == len(columns):
        return whole, columns
    joints = list(dict.fromkeys(joint.name for arm in arms for joint in arm.joints))
    # Other columns may follow one arm's joints, but they could lie between two arms'.
    if len(usable) == len(joints) or (len(usable) > len(joints) and len(arms) == 1):
        return arms, dict(zip(joints, usable, strict=False))
    raise InputError(
        f"its joints are {', '.join(joints)}, and the state's {spec.state} columns match them "
        f"neither by name nor by number. Name the joints' positions in data.state. {WITHOUT}"
    )


def _unit(joints: list[tuple[FileJoint, np.ndarray]]) -> str:
    for name, unit in UNITS[joints[0][0].slides].items():
        beyond = [(j, values) for j, values in joints if not _is_within(j, values * unit)]
        if not beyond:
            return name
    joint, values = beyond[0]
    raise InputError(
        f"the state takes '{joint.name}' from {values.min():.4g} to {values.max():.4g}, which is "
        f"beyond its limits, be it in {' or '.join(UNITS[joint.slides])}. The file must describe "
        f"this robot, with the same zero for each joint. {WITHOUT}"
    )


def _is_within(joint: FileJoint, values: np.ndarray) -> bool:
    low, high = (-math.tau, math.tau) if joint.limits is None else joint.limits
    least, most = np.quantile(values, [0.01, 0.99])
    return bool(low - SLACK * (high - low) <= least and most <= high + SLACK * (high - low))


def _drivers(travel: np.ndarray, motion: np.ndarray) -> list[tuple[int, float]]:
    """For each joint, the action column that moves it, and how far for each unit of its motion."""
    likeness = np.stack([correlations(joint, motion) for joint in travel.T])
    drivers = [(0, 0.0)] * len(likeness)
    for joint, column in zip(*linear_sum_assignment(np.abs(likeness), maximize=True), strict=True):
        if abs(likeness[joint, column]) >= DRIVES:
            # A regression would take a joint's lag for a smaller gain.
            gain = travel[:, joint].std() / motion[:, column].std()
            drivers[joint] = int(column), math.copysign(gain, likeness[joint, column])
    if 2 * sum(bool(gain) for _, gain in drivers) <= travel.any(0).sum():
        raise InputError(
            "the action's columns do not move its joints one for one. If they move the hand, "
            f"list the skills in router.skills instead. {WITHOUT}"
        )
    return drivers


def _vector(values: np.ndarray) -> Vector:
    x, y, z = (values.round(6) + 0.0).tolist()
    return x, y, z

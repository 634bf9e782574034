"""Finds the action's grippers, and which way each of them opens."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from composer.data.column_names import gripper_in, words
from composer.data.columns import correlations
from composer.policy.spec import Spec
from composer.policy.vocabulary import Direction
from composer.training.sampled_motions import Sample, direction

PRIORITY = 1.25
"""A gripper's motion counts this many times, so that a grasp is named although the arm moves.
With more, a reach would be named after the gripper that opens slowly on the way."""
FOLLOWS, AT_REST, BLOCKED = 0.6, 0.02, 0.1
"""The correlation from which a state column is the gripper's, and two shares of its range."""
ORDINALS = ("first ", "second ")


class Gripper(NamedTuple):
    name: str
    opens: Direction
    closes: Direction
    account: str
    """Which way it opens, and how that is known."""


def find_grippers(
    spec: Spec, sample: Sample, scales: np.ndarray, likely: Collection[int], told: str | None
) -> list[Gripper]:
    """`scales` bring each column's brisk pace to 1. `told` is `data.gripper_opens`."""
    grippers = []
    for name, columns in _columns(spec, np.flatnonzero(scales).tolist(), likely).items():
        ways = {column: _opening(column, spec, sample, told) for column in columns}
        weights = {c: PRIORITY * sign * scales[c] / len(columns) for c, (sign, _) in ways.items()}
        opens, closes = (direction({c: s * w for c, w in weights.items()}) for s in (1, -1))
        sign, reason = ways[columns[0]]
        way = f"column {columns[0]} goes {'up' if sign > 0 else 'down'}"
        grippers.append(Gripper(name, opens, closes, f"The {name} opens as {way}, {reason}."))
    return grippers


def _columns(spec: Spec, moving: list[int], likely: Collection[int]) -> dict[str, list[int]]:
    """Each gripper's columns, by its name.

    If no name tells of one, the `likely` columns with only a number for a name are taken, unless
    there are more than a robot has hands.
    """
    names, found = spec.action_names or ["0"] * spec.action, defaultdict(list)
    for column in moving:
        if gripper := gripper_in(names[column]):
            found[gripper].append(column)
    guessed = [c for c in moving if c in spec.switches or (c in likely and names[c][-1:].isdigit())]
    if found or len(guessed) > len(ORDINALS):
        return dict(found)
    titles = ORDINALS if len(guessed) > 1 else [""]
    return {f"{title}gripper": [column] for title, column in zip(titles, guessed, strict=False)}


def _opening(column: int, spec: Spec, sample: Sample, told: str | None) -> tuple[int, str]:
    if told:
        return 1 if told == "up" else -1, "as data.gripper_opens says"
    if side := _blocked_side(column, sample):
        return -side, "since objects stop it the other way"
    name = spec.action_names[column] if spec.action_names else ""
    # LeRobot's own arms have such names, and usually start closed.
    if name.endswith(".pos") or words(name) & {"open", "opening", "width"}:
        return 1, "to judge by its name (if not, set data.gripper_opens)"
    values = sample.chunks.actions[:, 0, column].numpy()
    sign = 1 if 2 * sample.first_action[column] > values.min() + values.max() else -1
    return sign, "if it starts open (if not, set data.gripper_opens)"


def _blocked_side(column: int, sample: Sample) -> int:
    """The direction in which the fingers come to rest short of their command, or 0."""
    commands, states = sample.chunks.actions[..., column].numpy(), sample.chunks.state.numpy()
    command = commands[:, 0].astype(np.float64)
    likeness = correlations(command, states.astype(np.float64))
    if np.abs(likeness).max(initial=0) < FOLLOWS:
        return 0
    own = int(np.abs(likeness).argmax())
    reached = np.sign(likeness[own]) * states[:, own]
    rests = (np.ptp(commands, axis=1) < AT_REST * np.ptp(command)) & (
        commands.shape[1] * np.abs(sample.travel[:, own]) < AT_REST * np.ptp(reached)
    )
    if not rests.any():
        return 0
    short = (command - command.min()) / np.ptp(command) - (reached - reached.min()) / np.ptp(
        reached
    )
    below, above = np.quantile(short[rests], [0.1, 0.9])
    return int(above > max(BLOCKED, -2 * below)) - int(-below > max(BLOCKED, 2 * above))

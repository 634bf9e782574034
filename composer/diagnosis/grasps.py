"""Finds each closing of a gripper, and tells by the fingers' opening whether it caught anything."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from pydantic import NonNegativeInt

from composer.data.column_names import gripper_in, words
from composer.data.columns import correlations
from composer.policy.envelope import Facts
from composer.policy.model import Policy

FOLLOWS = 0.4
"""The correlation with the gripper's command from which a state column may be its fingers."""
ECHOES = 0.95
"""The correlation from which a state column only repeats the fingers."""
TURN = 0.25
"""The share of its range by which the command must turn back, to count as closing or opening."""
GAP = 0.06
"""Fingers that stop this share of their range short of shut have something between them."""
SETTLING, AT_REST = 0.15, 0.02
"""Fingers are at rest if in this many seconds they move by less than this share of their range."""


class Gripper(Facts):
    command: NonNegativeInt
    fingers: NonNegativeInt
    """Its columns in the action and in the state."""
    echoes: tuple[NonNegativeInt, ...] = ()
    """All columns of the state that only repeat either of those."""
    commands: tuple[float, float]
    openings: tuple[float, float]
    """Each column's demonstrated values when shut and when open."""


class Closing(NamedTuple):
    start: int
    caught: bool
    """Whether the fingers came to rest on something."""
    emptied: int | None
    """The step at which they were shut on nothing, if they were."""


def find_grippers(policy: Policy, states: np.ndarray, actions: np.ndarray) -> list[Gripper]:
    """The grippers that the policy has a skill to close, and whose fingers the state measures."""
    grippers = []
    for column, opens in _gripper_columns(policy).items():
        command = opens * actions[:, column]
        likeness = correlations(command, states)
        # A column with two values only repeats the command.
        measured = [n for n, values in enumerate(states.T) if len(np.unique(values)) > 2]
        named = [n for n, name in enumerate(policy.spec.state_names) if gripper_in(name)]
        candidates = [n for n in named if n in measured] or measured
        fingers = max(candidates, key=np.abs(likeness).__getitem__, default=None)
        if fingers is None or abs(likeness[fingers]) < FOLLOWS:
            continue
        commands = _ends(actions[:, column], opens)
        openings = _ends(states[:, fingers], np.sign(likeness[fingers]))
        is_echo = abs(correlations(states[:, fingers], states)) > ECHOES
        echoes = tuple(np.flatnonzero(is_echo | np.isin(states, commands).all(0)).tolist())
        if commands[0] != commands[1] and openings[0] != openings[1]:
            ends = {"commands": commands, "openings": openings}
            grippers.append(Gripper(command=column, fingers=fingers, echoes=echoes, **ends))
    return grippers


def closings(
    gripper: Gripper, states: np.ndarray, actions: np.ndarray, fps: float
) -> list[Closing]:
    """Those that lasted until the fingers had stopped."""
    command = _shares(actions[:, gripper.command], gripper.commands)
    opening = _shares(states[:, gripper.fingers], gripper.openings)
    # If no demonstration closed on nothing, only this episode shows where the fingers meet.
    gap = opening - min(0, np.quantile(opening, 0.05))
    wait, found = max(1, round(SETTLING * fps)), []
    for start, stop in _closed_stretches(command):
        times = np.arange(start + wait, min(stop + 1, len(gap)))
        rests = np.array([np.ptp(gap[time - wait : time + 1]) < AT_REST for time in times], bool)
        is_blocked = gap[times] > np.maximum(command[times - 1], 0) + GAP
        caught, shut = (rests & is_blocked).any(), times[gap[times] < GAP]
        if caught or len(shut):
            found.append(Closing(start, bool(caught), int(shut[0]) if len(shut) else None))
    return found


def _gripper_columns(policy: Policy) -> dict[int, int]:
    """For each gripper's first column in the action, the direction in which it opens."""
    spec, listed = policy.spec, policy.model.router.skills
    moves: list[Sequence[tuple[int, float]]] = []
    if spec.vocabulary:
        moves = [direction.weights for direction in spec.vocabulary.directions]
    elif isinstance(listed, list):
        moves = [[(skill.columns[0], skill.sign)] for skill in listed]
    return {
        move[0][0]: -int(np.sign(move[0][1]))
        for name, move in zip(spec.skills, moves, strict=False)
        if gripper_in(name) and words(name) & {"close", "closes"} and move
    }


def _closed_stretches(command: np.ndarray) -> list[tuple[int, int]]:
    turns: list[int] = []
    extreme = command[0]
    for time, value in enumerate(command):
        is_closed = len(turns) % 2
        if (value - extreme if is_closed else extreme - value) > TURN:
            turns, extreme = [*turns, time], value
        else:
            extreme = min(extreme, value) if is_closed else max(extreme, value)
    return list(zip(turns[::2], [*turns[1::2], len(command)], strict=False))


def _ends(values: np.ndarray, opens: float) -> tuple[float, float]:
    low, high = np.quantile(values, [0.02, 0.98]).tolist()
    return (low, high) if opens > 0 else (high, low)


def _shares(values: np.ndarray, ends: Sequence[float]) -> np.ndarray:
    """0 is shut and 1 is open."""
    return (values - ends[0]) / (ends[1] - ends[0])

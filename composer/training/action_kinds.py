"""Works out from the demonstrations how actions move the state: as positions or as velocities."""

from typing import Any

import numpy as np

from composer.data.angles import around_mean, shortest
from composer.data.cache import FrameCache
from composer.data.columns import correlations, standardized
from composer.policy.spec import Spec

WINDOWS, WINDOW, ROWS_A_WEIGHT = 5000, 4, 10
FOLLOWS = 0.5
"""A state column follows a target if it is off by under this share of the target's size."""
CLEARLY = 0.5
"""A column that was never 0 is a velocity if motion explains this share of its variance."""
TELLS, TELLS_SWITCH = 0.95, 0.6
"""The correlation from which a state column tells the value of a setting, or of a two-way one."""


def how_to_hold(frames: FrameCache, spec: Spec) -> list[dict[str, Any]]:
    """For each action column, the fields of `ActionColumn` that say how to hold still."""
    rows = frames.typical_rows()
    state = frames.state[rows].astype(np.float64)
    actions = around_mean(frames.action[rows].astype(np.float64), spec.action_periods)
    first_actions = np.median(frames.action[frames.first_rows], 0)
    by_value, by_change = _explained_by_motion(frames, spec)
    holds: list[dict[str, Any]] = []
    for column, action in enumerate(actions.T):
        period = spec.action_periods.get(column)
        gaps = shortest(
            action[:, None] - state, dict.fromkeys(range(spec.state), period) if period else {}
        )
        errors = np.sqrt(np.square(gaps).mean(0))
        is_switch = column in spec.switches or len(np.unique(action)) <= 2
        size = max(action.std(), abs(action.mean()) / 10)
        may_be_zero = action.min() <= 0 <= action.max() or by_value[column] > CLEARLY
        if errors.min(initial=np.inf) < FOLLOWS * size and not is_switch:
            follower = int(errors.argmin())
            lead = np.abs(gaps[:, follower]).max()
            holds.append({"state_column": follower, "gain": 1, "lead": lead})
        # Motion explains a position's change far better than its value.
        elif 2 * by_value[column] >= by_change[column] and may_be_zero and not is_switch:
            holds.append({"is_velocity": True})
        else:
            told = _told_by_state(action, state, TELLS_SWITCH if is_switch else TELLS)
            holds.append(told or {"offset": first_actions[column]})
    return holds


def last_step_weights(frames: FrameCache) -> list[list[float]]:
    """`Envelope.last_step`, by least squares."""
    windows = frames.sampler([0]).draw(0, WINDOWS, 3)
    first, second, now = np.unique(windows.rows[windows.valid[:, -1]], axis=0).T
    inputs = np.hstack([frames.action[second], frames.action[first], frames.state[now]])
    if len(inputs) < ROWS_A_WEIGHT * inputs.shape[1]:
        return []
    inputs, changes = inputs.astype(float), frames.state[now].astype(float) - frames.state[second]
    scaled = standardized(inputs)
    fitted = np.linalg.lstsq(scaled, changes, rcond=1e-4)[0]
    is_told = ((scaled @ fitted).var(0) > TELLS * changes.var(0)) & (np.ptp(changes, 0) > 0)
    weights = fitted / np.where(inputs.std(0) > 0, inputs.std(0), np.inf)[:, None]
    rows = np.vstack([weights, changes.mean(0) - inputs.mean(0) @ weights]).T
    return [row.tolist() if told else [] for row, told in zip(rows, is_told, strict=True)]


def _explained_by_motion(frames: FrameCache, spec: Spec) -> tuple[np.ndarray, np.ndarray]:
    """How well the state's motion explains each column's value, and how well its change."""
    windows = frames.sampler([0]).draw(0, WINDOWS, WINDOW + 1)
    rows = windows.rows
    states, actions = (values[rows].astype(np.float64) for values in (frames.state, frames.action))
    motion = shortest(states[:, -1] - states[:, 0], spec.state_periods)
    values = (actions[:, :-1] * windows.valid[:, 1:, None]).sum(1)
    changes = shortest(actions[:, -1] - actions[:, 0], spec.action_periods)
    return _explained_share(values, motion), _explained_share(changes, motion)


def _explained_share(targets: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """Of each target column's variance, by a linear fit."""
    targets, inputs = standardized(targets), standardized(inputs)
    return (inputs @ np.linalg.lstsq(inputs, targets)[0]).var(0)


def _told_by_state(action: np.ndarray, state: np.ndarray, least: float) -> dict[str, Any] | None:
    """A line from one state column to the action, such as from a gripper's width to its command."""
    likeness = np.abs(correlations(action, state))
    if likeness.max(initial=0) < least:
        return None
    column = int(likeness.argmax())
    gain, offset = np.polyfit(state[:, column], action, 1)
    return {"state_column": column, "gain": gain, "offset": offset}

"""The expert's arm: where to head for next, and the relative action that goes there."""

from typing import NamedTuple

import numpy as np

from composer.data.calvin import ACTION_UNITS
from composer.envs.calvin.layout import Layout, wrapped

RIGHT, BACK, UP = np.eye(3)
OPEN, CLOSED = 1, -1
AHEAD, LEANING = np.pi / 2, -0.6
"""The yaw at which the fingers open along x, and the pitch that keeps the hand off the cabinet."""
AISLE, ALOFT = -0.07, 0.56
"""In front of this y and above this z, nothing is in the hand's way."""
CORRIDOR = 0.04
"""How far beside its line of approach the hand may come in."""
LEVER = 0.04
"""The metres that a radian of misalignment counts as."""
LAG = 1.5
"""The steps by which the arm lags behind its commands."""
SLACK = np.array([0.025] * 3 + [0.15] * 3)
"""CALVIN adds actions to a target pose. It is kept this near, or a blocked arm would wind it up."""


class Aim(NamedTuple):
    point: np.ndarray
    grip: int
    pitch: float = 0
    yaw: float = AHEAD
    speed: float = 0.8


class Arm:
    def __init__(self, layout: Layout, action_repeat: int) -> None:
        """Each action lasts for `action_repeat` steps."""
        self.see, self.action_repeat = layout, action_repeat

    def action(self, aim: Aim) -> np.ndarray:
        drift = self.see.drift
        unwind = (drift.clip(-SLACK, SLACK) - drift) / self.action_repeat
        action = (self._error(aim) / (self.action_repeat + LAG) + unwind) / ACTION_UNITS
        action[:3] /= max(1, np.abs(action[:3]).max() / aim.speed)
        return np.append(action.clip(-1, 1), aim.grip)

    def shifted(self, by: np.ndarray | float, grip: int) -> Aim:
        hand = self.see.hand
        return Aim(hand[:3] + by, grip, hand[4], hand[5])

    def distance(self, aim: Aim) -> float:
        error = self._error(aim)
        return float(max(np.linalg.norm(error[:3]), LEVER * np.abs(error[3:]).max()))

    def reach(self, aim: Aim, approach: np.ndarray) -> Aim:
        """Goes round whatever is in the way, then in from `aim.point + approach` as down a funnel.

        The fingers wait until they are clear, or they would close on what they have just let go.
        """
        (x, y, z), grip = self.see.hand[:3], self.see.grip
        offset, length = self.see.hand[:3] - aim.point, float(np.linalg.norm(approach))
        aside = float(np.linalg.norm(np.cross(offset, approach / length)))
        if aside < CORRIDOR:
            astray = max(aside, LEVER * np.abs(self._error(aim)[3:]).max())
            share = np.clip(3 * (astray - 0.006) / length, 0, 1)
            return aim._replace(point=aim.point + share * approach, speed=0.6)
        if y > AISLE + 0.03:
            return self.shifted(np.array([0, AISLE - 0.02 - y, max(0.01, 0.54 - z)]), grip)
        if z < ALOFT - 0.022:
            return self.shifted((ALOFT + 0.02 - z) * UP, grip)
        over = aim.point + approach
        if np.linalg.norm(over[:2] - [x, y]) > CORRIDOR:
            over = np.array([over[0], min(over[1], AISLE), max(over[2], ALOFT)])
        return aim._replace(point=over, speed=1)

    def _error(self, aim: Aim) -> np.ndarray:
        return wrapped(np.array([*aim.point, np.pi, aim.pitch, aim.yaw]) - self.see.hand)

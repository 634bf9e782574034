"""The expert's arm movements. Each yields relative actions, and looks again at every step."""

from collections.abc import Callable, Iterator

import numpy as np

from composer.data.calvin import ACTION_UNITS
from composer.envs.calvin.layout import Layout, wrapped

Motion = Iterator[np.ndarray]
Goal = np.ndarray | Callable[[], np.ndarray]

OPEN, CLOSED = 1, -1
AHEAD, LEANING = np.pi / 2, -0.6
"""The yaw at which the fingers open along x, and the pitch that keeps the hand off the cabinet."""
AISLE, ALOFT = -0.1, 0.56
"""In front of this y and above this z, nothing is in the hand's way."""
GAIN = 0.4
SLACK = np.array([0.025] * 3 + [0.15] * 3)
"""CALVIN adds actions to a target pose. It is kept this near, or a blocked arm would wind it up."""


class Arm:
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.pitch, self.yaw = layout.hand[4:]
        self.grip = layout.simulator.info["robot_info"]["gripper_action"]

    def move(
        self, goal: Goal, within: float = 0.008, speed: float = 0.8, patience: int = 50
    ) -> Motion:
        """Goes straight there, turning to `pitch` and `yaw` on the way."""
        for _ in range(patience):
            point = goal() if callable(goal) else goal
            error = wrapped(np.array([*point, np.pi, self.pitch, self.yaw]) - self.layout.hand)
            if np.linalg.norm(error[:3]) < within and np.abs(error[3:]).max() < 10 * within:
                return
            drift = self.layout.drift
            action = (GAIN * error - drift + drift.clip(-SLACK, SLACK)) / ACTION_UNITS
            action[:3] /= max(1, np.abs(action[:3]).max() / speed)
            yield np.append(action.clip(-1, 1), self.grip)

    def travel(self, goal: np.ndarray, grip: int, pitch: float, yaw: float = AHEAD) -> Motion:
        """Goes round whatever is between here and a goal that is itself in the open.

        The fingers wait until they are clear, or they would close on what they have just let go.
        """
        x, y, z = self.layout.hand[:3]
        if np.linalg.norm(goal[:2] - [x, y]) > 0.04:
            if y > AISLE + 0.06:
                yield from self.move(np.array([x, AISLE + 0.03, max(z + 0.02, 0.53)]), 0.03)
            elif z < ALOFT - 0.04:
                yield from self.move(np.array([x, y, ALOFT]), 0.04)
            self.grip, self.pitch, self.yaw = grip, pitch, yaw
            over = np.array([goal[0], min(goal[1], AISLE + 0.03), max(goal[2], ALOFT)])
            yield from self.move(over, 0.03, speed=1)
        self.grip, self.pitch, self.yaw = grip, pitch, yaw
        yield from self.move(goal, 0.012)

    def set_grip(self, grip: int, steps: int = 6) -> Motion:
        changes, self.grip = grip != self.grip, grip
        for _ in range(steps * changes):
            yield np.append(np.zeros(6), grip)

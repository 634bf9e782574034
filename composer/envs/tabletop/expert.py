"""A scripted expert. It reads the true state and keeps no memory, so it recovers from anything."""

import numpy as np

from composer.data.calvin import ACTION_UNITS
from composer.envs.tabletop.simulator import BLOCK_SIZE, Simulator
from composer.envs.tabletop.tasks import SIDES, Task

OPEN, CLOSE = 1.0, -1.0
TRAVEL_HEIGHT = 0.135
"""Fingertips clear the bottle here."""
GAIN = 0.7
LEVEL = (0.0, 0.0, 0.0)


class Expert:
    def __init__(self, simulator: Simulator, task: Task) -> None:
        self.simulator, self.task = simulator, task
        self.target = task.targets[0]

    def act(self) -> np.ndarray:
        if self.task.kind == "press":
            return self._press()
        if self.task.kind == "push":
            return self._push()
        if self.task.kind == "tip" and self.simulator.rotation("bottle")[2, 2] < np.cos(0.55):
            return self._move([0, 0, 0], OPEN, turn=self.simulator.pose[3:])
        if self.simulator.holds(self.target):
            return self._handle()
        if self._delivered():
            return self._move([0, 0, 0.01], OPEN)
        return self._grasp()

    def _delivered(self) -> bool:
        if len(self.task.targets) == 1:
            return False
        offset = self.simulator.position(self.target) - self.simulator.position(
            self.task.targets[1]
        )
        return bool(np.linalg.norm(offset[:2]) < 0.02)

    def _grasp(self) -> np.ndarray:
        grip = self.simulator.position(self.target)
        grip[2] += 0.022 if self.target == "bottle" else 0
        error = np.abs(grip - self.simulator.pose[:3])
        # Once closing it carries on through small knocks, and lets go if it has missed.
        slack = 0.008 if self.simulator.open else 0.018
        close = error.max() < slack and self.simulator.gap > 0.008
        if not close and self.simulator.gap < 0.06 and error[2] < 0.04:
            return self._move([0, 0, 0.02], OPEN)
        return self._approach(grip, CLOSE if close else OPEN)

    def _handle(self) -> np.ndarray:
        """What to do with the target in hand."""
        height = self.simulator.pose[2]
        match self.task.kind:
            case "lift":
                return self._move([0, 0, 0.03], CLOSE)
            case "turn":
                yaw = -1.5 * SIDES[self.task.side]
                return self._move([0, 0, 0.032 - height], CLOSE, turn=(0, 0, yaw))
            case "open_drawer":
                return self._move([0, -0.02, 0], CLOSE)
            case "close_drawer":
                return self._move([0, 0.02, 0], CLOSE)
            case "tip":
                return self._move([0, 0, 0.075 - height], CLOSE, turn=(-1.1, 0, 0))
            case "pour":
                pitch = 1.2 if height > 0.09 else 0
                return self._move([0, 0, 0.125 - height], CLOSE, turn=(0, pitch, 0))
        return self._put_down()

    def _put_down(self) -> np.ndarray:
        spot = self.simulator.position(self.task.targets[1])
        spot[2] += BLOCK_SIZE + 0.003 if self.task.kind == "stack" else 0.04
        error = spot - self.simulator.position(self.target)
        if np.abs(error).max() < 0.007:
            return self._move([0, 0, 0], OPEN)
        return self._approach(self.simulator.pose[:3] + error, CLOSE)

    def _press(self) -> np.ndarray:
        return self._approach(self.simulator.position("button") + np.array([0, 0, 0.015]), CLOSE)

    def _push(self) -> np.ndarray:
        side = SIDES[self.task.side]
        block = self.simulator.position(self.target)
        ahead, across, above = (block - self.simulator.pose[:3]) * [side, 1, -1]
        if 0.015 < ahead < 0.075 and abs(across) < 0.018 and above < 0.012:
            return self._move([0.018 * side, across, -above], CLOSE)
        return self._approach(block - np.array([0.055 * side, 0, 0]), CLOSE)

    def _approach(self, goal: np.ndarray, gripper: float) -> np.ndarray:
        """Comes down a funnel: the further to one side, the higher it keeps."""
        error = goal - self.simulator.pose[:3]
        aside = np.linalg.norm(error[:2])
        height = min(goal[2] + 3 * max(aside - 0.008, 0), TRAVEL_HEIGHT)
        error[2] = height - self.simulator.pose[2]
        # Too low to travel: rise first.
        error[:2] *= np.interp(error[2], [0.03, 0.07], [1, 0.02]) * 0.03 / max(aside, 0.03)
        return self._move(error, gripper)

    def _move(
        self,
        offset: np.ndarray | list[float],
        gripper: float,
        turn: np.ndarray | tuple[float, float, float] = LEVEL,
    ) -> np.ndarray:
        error = np.concatenate([offset, turn - self.simulator.pose[3:]])
        return np.append((GAIN * error / ACTION_UNITS).clip(-1, 1), gripper)

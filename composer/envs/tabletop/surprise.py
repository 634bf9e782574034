"""Moves the task's object while the gripper is on its way, and times the change of course."""

import numpy as np

from composer.envs.tabletop.simulator import Simulator

EARLIEST, LATEST = 2, 9
"""Steps after the start. Eight of them, so that a move falls anywhere in a running chunk."""
LEAST_DISTANCE = 0.08
"""The least distance from the gripper to the new place."""
SLOWEST = 0.2
"""The least action towards the new place that counts as heading there."""


class Surprise:
    def __init__(self, simulator: Simulator, target: str, rng: np.random.Generator) -> None:
        self.simulator, self.target, self.rng = simulator, target, rng
        self.due = int(rng.integers(EARLIEST, LATEST + 1))
        self.measures: dict[str, float] = {}
        """`reaction_steps`: the actions after the move that did not yet head for the new place."""
        self._waiting = False

    def before(self, action: np.ndarray) -> None:
        if self._waiting:
            size = np.linalg.norm(action[:2])
            self._waiting = bool(action[:2] @ self._bearing() < max(SLOWEST, size / 2))
            self.measures["reaction_steps"] += self._waiting

    def after(self, steps: int) -> None:
        """Moves the object, if it is time, to where the gripper is not heading."""
        if steps != self.due:
            return
        old, gripper = self._bearing(), self.simulator.pose[:2]
        spots = np.concatenate([self.simulator.free_spots(self.rng, 1) for _ in range(32)])
        ways = spots - gripper
        distances = np.linalg.norm(ways, axis=-1)
        alike = np.where(distances > LEAST_DISTANCE, ways @ old / distances, np.inf)
        self.simulator.place(self.target, spots[np.maximum(alike, 0).argmin()])
        self.measures["reaction_steps"], self._waiting = 0, True

    def _bearing(self) -> np.ndarray:
        way = self.simulator.position(self.target)[:2] - self.simulator.pose[:2]
        return way / np.linalg.norm(way)

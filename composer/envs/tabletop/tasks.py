"""The tasks, and what counts as having done each."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import permutations

import numpy as np

from composer.envs.tabletop.simulator import BLOCK_SIZE, BLOCKS, Simulator

SIDES = {"left": -1, "right": 1}


@dataclass(frozen=True)
class Task:
    kind: str
    targets: tuple[str, ...]
    """The object to handle, then the one to put it on or in."""
    side: str = ""

    @property
    def name(self) -> str:
        """Such as `push_red_block_left`, `stack_red_block_blue_block` or `open_drawer`."""
        return (
            " ".join([self.kind.split("_")[0], *self.targets, self.side]).strip().replace(" ", "_")
        )


TASKS = [
    *(Task("lift", (block,)) for block in BLOCKS),
    *(Task("push", (block,), side) for block in BLOCKS for side in SIDES),
    *(Task("turn", (block,), side) for block in BLOCKS for side in SIDES),
    *(Task("place", (block, "bowl")) for block in BLOCKS),
    *(Task("stack", pair) for pair in permutations(BLOCKS, 2)),
    Task("open_drawer", ("drawer",)),
    Task("close_drawer", ("drawer",)),
    Task("press", ("button",)),
    Task("tip", ("bottle",)),
    Task("pour", ("bottle",)),
]
KINDS = list(dict.fromkeys(task.kind for task in TASKS))


class Judge:
    """Judges success, by comparing the scene with how it stood when the task was set."""

    def __init__(self, simulator: Simulator, task: Task) -> None:
        self.simulator, self.task = simulator, task
        self.target = task.targets[0]
        self.start = simulator.position(self.target)
        self.start_rotation = simulator.rotation(self.target)

    def success(self) -> bool:
        rule: Callable[[], bool] = getattr(self, f"_{self.task.kind}")
        return bool(rule())

    @property
    def moved(self) -> np.ndarray:
        return self.simulator.position(self.target) - self.start

    @property
    def tilt(self) -> float:
        """Degrees from upright."""
        return np.degrees(np.arccos(self.simulator.rotation(self.target)[2, 2].clip(-1, 1)))

    def _lift(self) -> bool:
        return self.moved[2] > 0.06 and self.simulator.holds(self.target)

    def _push(self) -> bool:
        on_table = "world" in self.simulator.touching(self.target)
        return self.moved[0] * SIDES[self.task.side] > 0.06 and on_table

    def _turn(self) -> bool:
        """Left is anticlockwise from above."""
        turn = self.simulator.rotation(self.target) @ self.start_rotation.T
        degrees = np.degrees(np.arctan2(turn[1, 0], turn[0, 0]))
        in_place = bool(np.linalg.norm(self.moved) < 0.05)
        return -degrees * SIDES[self.task.side] > 45 and self.tilt < 30 and in_place

    def _place(self) -> bool:
        return self._rests_on_second_target(within=0.035)

    def _stack(self) -> bool:
        return self._rests_on_second_target(within=BLOCK_SIZE / 2) and self.moved[2] > 0.04

    def _open_drawer(self) -> bool:
        return self.simulator.joint("drawer") > 0.11

    def _close_drawer(self) -> bool:
        return self.simulator.joint("drawer") < 0.01

    def _press(self) -> bool:
        return self.simulator.joint("button") > 0.008

    def _tip(self) -> bool:
        return self.tilt > 80 and self.simulator.touching(self.target) == {"world"}

    def _pour(self) -> bool:
        aloft = "world" not in self.simulator.touching(self.target)
        return self.tilt > 50 and aloft and self.simulator.holds(self.target)

    def _rests_on_second_target(self, within: float) -> bool:
        support = self.task.targets[1]
        offset = self.simulator.position(self.target) - self.simulator.position(support)
        speed = np.linalg.norm(self.simulator.data.body(self.target).cvel[3:])
        released = self.simulator.touching(self.target) == {support}
        return bool(released and np.linalg.norm(offset[:2]) < within and speed < 0.05)

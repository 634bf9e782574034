"""A script for each of CALVIN's tasks, on the true state.

It acts on what is so now, and follows no plan. So it recovers from any knock, and a policy that
sees one frame at a time can imitate it.
"""

from collections import deque
from collections.abc import Sequence

import numpy as np

from composer.envs.calvin.layout import BLOCK_HEIGHT, DOOR_WIDTH, REST_HEIGHT, Layout, wrapped
from composer.envs.calvin.motions import AHEAD, BACK, CLOSED, LEANING, OPEN, RIGHT, UP, Aim, Arm
from composer.envs.calvin.rules import COLOURS, Task
from composer.envs.calvin.simulator import Simulator

SLOPE = np.array([0, 0.5, 0.866])
"""Up the cabinet's front, along which the switch slides."""
FROM_ABOVE, INTO_CABINET = 0.07 * UP, 0.085 * UP - 0.15 * BACK
SIDES = {"left": -1, "right": 1}
STUCK_STEPS, BACKING_STEPS = 20, 8


class Expert:
    """The scripted expert for one task. It does not check for success, and acts until stopped."""

    def __init__(self, simulator: Simulator, tasks: Sequence[Task], action_repeat: int = 1) -> None:
        """It does the first of `tasks`, and is asked for an action every `action_repeat` steps."""
        self.see, self.task, self.action_repeat = Layout(simulator), tasks[0], action_repeat
        self.first_pose = None
        if self.task.kind in ("push", "rotate") and Task("sweep") in tasks[1:2]:
            self.first_pose = self.see.position(self.task.thing)[0], self.see.yaw(self.task.thing)
        self.arm = Arm(self.see, action_repeat)
        self.carried = self.see.held or min(COLOURS, key=self._distance)
        self.trail: deque[np.ndarray] = deque(maxlen=1 + STUCK_STEPS // action_repeat)
        self.backing = 0

    def act(self) -> np.ndarray:
        self.trail.append(self.see.hand[[0, 1, 2, 5]])
        if len(self.trail) == self.trail.maxlen and np.ptp(self.trail, axis=0).max() < 0.008:
            self.backing = BACKING_STEPS
        if self.backing > 0:
            self.backing -= self.action_repeat
            self.trail.clear()
            return self.arm.action(self.arm.shifted(0.04 * UP - 0.01 * BACK, self.see.grip))
        if self.first_pose:
            return self.arm.action(self._in_the_air(*self.first_pose))
        return self.arm.action(getattr(self, f"_{self.task.kind}")())

    def _in_the_air(self, first_x: float, first_yaw: float) -> Aim:
        """Pushes or turns a block so that it is done only once the fingers have let go.

        The oracle refuses push_into_drawer for a block that they touch when that task begins.
        """
        colour, side, turns = self.task.thing, SIDES[self.task.way], self.task.kind == "rotate"
        x, _, z = self.see.position(colour)
        way = (first_x + 0.125 * side - x) * (not turns)
        turn = float(wrapped(np.array(first_yaw - 1.25 * side - self.see.yaw(colour)))) * turns
        if abs(way) < 0.012 and abs(turn) < 0.1:
            return self.arm.shifted(0, OPEN)
        if self.see.held != colour:
            return self._grasp(colour)
        aim = self.arm.shifted(np.array([way, 0, REST_HEIGHT + 0.022 - z]), CLOSED)
        return aim._replace(yaw=aim.yaw + turn)

    def _rotate(self) -> Aim:
        """Turns the block. Left is anticlockwise from above."""
        if self.see.held != self.task.thing:
            return self._grasp(self.task.thing)
        aim = self._on_the_table(0)
        return aim._replace(yaw=aim.yaw - 0.5 * SIDES[self.task.way])

    def _push(self) -> Aim:
        """The block slides along the table between the fingers, where it cannot slip aside."""
        if self.see.held != self.task.thing:
            return self._grasp(self.task.thing)
        return self._on_the_table(0.06 * SIDES[self.task.way] * RIGHT)

    def _on_the_table(self, way: np.ndarray | float) -> Aim:
        """Where the oracle wants a block that is pushed or turned."""
        down = (REST_HEIGHT - 0.002 - self.see.position(self.task.thing)[2]) * UP
        return self.arm.shifted(way + down, CLOSED)._replace(pitch=0)

    def _slider(self) -> Aim:
        return self._slide_door(SIDES[self.task.way])

    def _drawer(self) -> Aim:
        return self._move_drawer(-1 if self.task.way == "open" else 1)

    def _lift(self) -> Aim:
        return self._pick_up(self.task.thing)

    def _place(self) -> Aim:
        if self.task.way == "drawer":
            x, y, _ = self.see.fixture("drawer handle")
            spots = np.array([[x + aside, min(y + 0.14, -0.235), 0.41] for aside in (0, -0.1, 0.1)])
            return self._put(Aim(self.see.freest(spots, self.carried), CLOSED), 0.13 * UP, 0.025)
        cabinet, door = self.see.fixture("cabinet"), self.see.fixture("door handle")
        side = np.sign(cabinet[0] - door[0])
        near, far = door[0] + side * (DOOR_WIDTH / 2 + 0.06), cabinet[0] + side * 0.195
        spots = np.array([[x, 0.075, REST_HEIGHT + 0.015] for x in ((near + far) / 2, near, far)])
        aim = Aim(self.see.freest(spots, self.carried), CLOSED, LEANING)
        return self._put(aim, INTO_CABINET, 0.018)

    def _stack(self) -> Aim:
        bases = [colour for colour in self.see.on_table() if colour != self.carried]
        if not bases:
            return self.arm.shifted(0, self.see.grip)
        top = self.see.position(min(bases, key=self._distance)) + (BLOCK_HEIGHT + 0.004) * UP
        return self._put(Aim(top, CLOSED), 0.05 * UP, 0.013)

    def _unstack(self) -> Aim:
        return self._pick_up(max(COLOURS, key=lambda colour: self.see.position(colour)[2]))

    def _light(self) -> Aim:
        if self.task.thing == "led":
            return self._go(Aim(self.see.fixture("button") - 0.01 * UP, CLOSED), FROM_ABOVE)
        way = SLOPE if self.task.way == "on" else -SLOPE
        aim = Aim(self.see.fixture("switch") - 0.045 * way - 0.005 * BACK, CLOSED, 1.5 * LEANING)
        offset = self.see.hand[:3] - aim.point
        if np.linalg.norm(np.cross(offset, way)) < 0.018 and -0.02 < offset @ way < 0.045:
            return aim._replace(point=aim.point + 0.1 * way, speed=0.5)
        return self._go(aim, 0.03 * UP - 0.08 * BACK)

    def _sweep(self) -> Aim:
        if not (colour := self.see.held or next(iter(self.see.on_table()), None)):
            return self.arm.shifted(0, OPEN)
        if not self.see.held:
            return self._grasp(colour)
        middle, (x, y, z) = self.see.fixture("drawer handle")[0], self.see.position(colour)
        way = np.array([np.clip(x, middle - 0.1, middle + 0.1) - x, -0.25 - y, REST_HEIGHT - z])
        return self.arm.shifted(way, OPEN if np.abs(way[:2]).max() < 0.015 else CLOSED)

    def _pick_up(self, colour: str) -> Aim:
        place, (x, y, _) = self.see.place(colour), self.see.position(colour)
        if self.see.held == colour:
            return self.arm.shifted(
                0.06 * UP - 0.04 * BACK if place == "slider" else 0.08 * UP, CLOSED
            )
        door = self.see.fixture("door handle")
        if place == "slider" and abs(x - door[0]) < DOOR_WIDTH / 2 + 0.065:
            return self._slide_door(np.sign(self.see.fixture("cabinet")[0] - x))
        if place == "drawer" and y > -0.24 and self.see.drawer < 0.19:
            return self._move_drawer(-1)
        return self._grasp(colour)

    def _around(self, colour: str) -> Aim:
        """The open fingers on either side of a block, along its longer faces."""
        inside = self.see.place(colour) == "slider"
        point = self.see.position(colour) + 0.005 * UP - 0.008 * BACK * inside
        turn = wrapped(np.array(self.see.yaw(colour) - AHEAD), self.see.symmetry(colour))
        return Aim(point, OPEN, LEANING * inside, AHEAD + float(turn))

    def _grasp(self, colour: str) -> Aim:
        aim, is_closing = self._around(colour), self.see.grip == CLOSED
        if self.arm.distance(aim) < (0.02 if is_closing else 0.011) and self.see.gap > 0.03:
            return aim._replace(grip=CLOSED)
        return self._go(aim, INTO_CABINET if aim.pitch else FROM_ABOVE)

    def _put(self, spot: Aim, approach: np.ndarray, within: float) -> Aim:
        block = self.see.position(self.carried)
        if self.see.held != self.carried:
            if np.linalg.norm(block - spot.point) > 0.06 or self._distance(self.carried) > 0.05:
                return self._pick_up(self.carried)
            return self.arm.shifted(approach / 3 * (self.see.gap > 0.06), OPEN)
        aim = spot._replace(point=spot.point + self.see.hand[:3] - block)
        if self.arm.distance(aim) < within:
            return aim._replace(grip=OPEN)
        return self.arm.reach(aim, approach)

    def _slide_door(self, side: int) -> Aim:
        """Slides the door, with its handle between the open fingers."""
        aim = Aim(self.see.fixture("door handle"), OPEN, LEANING)
        if self._is_at(aim.point, 0.05, 0.02, 0.03) and self.see.gap > 0.05:
            return aim._replace(point=aim.point + 0.12 * side * RIGHT)
        return self._go(aim, 0.025 * UP - 0.08 * BACK)

    def _move_drawer(self, way: int) -> Aim:
        """Moves the drawer, with the closed fingers between the handle and the front."""
        aim = Aim(self.see.fixture("drawer handle"), CLOSED)
        if self._is_at(aim.point, 0.04, 0.035, 0.02):
            return aim._replace(point=aim.point + 0.12 * way * BACK)
        return self._go(aim, 0.09 * UP)

    def _go(self, aim: Aim, approach: np.ndarray) -> Aim:
        """Aims with empty fingers, after letting go of whatever the task before left in them."""
        held = self.see.held
        if held and self.see.position(held)[2] > REST_HEIGHT + 0.02:
            (left, _, _), (right, _, _) = self.see.simulator.surfaces["table"]
            xs = sorted(
                np.linspace(left, right - 0.06, 30), key=lambda x: abs(x - self.see.hand[0])
            )
            spot = self.see.freest(np.array([[x, -0.11, REST_HEIGHT + 0.005] for x in xs]), held)
            way = spot - self.see.position(held)
            return self.arm.shifted(way * [1, 1, abs(way[0]) < 0.02], CLOSED)
        if held or (self.see.grip == OPEN and 0.02 < self.see.gap < 0.06):
            return self.arm.shifted(0, OPEN)
        heading = self.arm.reach(aim, approach)
        return heading._replace(grip=OPEN) if aim.grip == OPEN else heading

    def _is_at(self, point: np.ndarray, *within: float) -> bool:
        return bool((np.abs(self.see.hand[:3] - point) < within).all())

    def _distance(self, colour: str) -> float:
        return float(np.linalg.norm(self.see.position(colour) - self.see.hand[:3]))

"""A script for each of CALVIN's tasks, on the true state. One that fails starts again."""

import numpy as np

from composer.envs.calvin.layout import BLOCK_HEIGHT, DOOR_WIDTH, REST_HEIGHT, Layout, wrapped
from composer.envs.calvin.motions import AHEAD, AISLE, CLOSED, LEANING, OPEN, Arm, Motion
from composer.envs.calvin.rules import COLOURS, Task
from composer.envs.calvin.simulator import Simulator

RIGHT, BACK, UP = np.eye(3)
SLOPE = np.array([0, 0.5, 0.866])
"""Up the cabinet's front, along which the switch slides."""
SIDES = {"left": -1, "right": 1}


class Expert:
    """Made at the start of a task. It knows nothing of the oracle, and acts until it is stopped."""

    def __init__(self, simulator: Simulator, task: Task) -> None:
        self.see, self.task = Layout(simulator), task
        self.arm, self.carried = Arm(self.see), self.see.held
        self.first_place = {colour: self.see.position(colour) for colour in COLOURS}
        self.first_yaw = {colour: self.see.yaw(colour) for colour in COLOURS}
        self._actions = self._attempts()

    def act(self) -> np.ndarray:
        return next(self._actions)

    def _attempts(self) -> Motion:
        while True:
            if self.task.kind not in ("place", "stack"):
                yield from self._let_go()
            elif not self.see.held:
                nearest = min(COLOURS, key=self._distance)
                yield from self._pick_up(self.carried or nearest)
            yield from getattr(self, f"_{self.task.kind}")()
            yield np.append(np.zeros(6), self.arm.grip)

    def _rotate(self) -> Motion:
        """Left is anticlockwise from above."""
        colour, turn = self.task.thing, -1.3 * SIDES[self.task.way]
        yield from self._grasp(colour, AHEAD - turn / 2)
        here = self.see.hand[:3]
        self.arm.yaw += wrapped(np.array(self.first_yaw[colour] + turn - self.see.yaw(colour)))
        yield from self.arm.move(here + 0.015 * UP)
        yield from self.arm.set_grip(OPEN)

    def _push(self) -> Motion:
        """The block slides along the table between the fingers, where it cannot slip aside."""
        colour = self.task.thing
        yield from self._grasp(colour)
        start, way = self.first_place[colour], SIDES[self.task.way] * RIGHT
        yield from self.arm.move(self._hand_for(colour, start + 0.085 * way), 0.012, 0.6, 25)
        # It is let go as it arrives: the oracle refuses push_into_drawer for a block in the hand.
        yield from self.arm.move(
            self._hand_for(colour, start + 0.125 * way + 0.02 * UP), patience=10
        )
        yield from self.arm.set_grip(OPEN)

    def _slider(self) -> Motion:
        yield from self._slide_door(SIDES[self.task.way])

    def _drawer(self) -> Motion:
        yield from self._pull_drawer(0.21 if self.task.way == "open" else 0)

    def _lift(self) -> Motion:
        yield from self._pick_up(self.task.thing)

    def _place(self) -> Motion:
        cabinet, door = self.see.fixture("cabinet"), self.see.fixture("door handle")
        if self.task.way == "drawer":
            x, y, _ = self.see.fixture("drawer handle")
            spots = np.array([[x + aside, min(y + 0.14, -0.235), 0.39] for aside in (0, -0.1, 0.1)])
            yield from self._put(self.see.freest(spots), 0.15 * UP, 0)
        else:
            side = np.sign(cabinet[0] - door[0])
            near, far = door[0] + side * (DOOR_WIDTH / 2 + 0.07), cabinet[0] + side * 0.195
            xs = [(near + far) / 2, near, far]
            spots = np.array([[x, 0.07, REST_HEIGHT + 0.015] for x in xs])
            yield from self._put(self.see.freest(spots), 0.05 * UP - 0.12 * BACK, LEANING)

    def _stack(self) -> Motion:
        for base in sorted(self.see.on_table(), key=self._distance)[:1]:
            top = self.see.position(base) + (BLOCK_HEIGHT + 0.003) * UP
            yield from self._put(top, 0.05 * UP, self.arm.pitch, self._yaw_for(base, AHEAD))

    def _unstack(self) -> Motion:
        yield from self._pick_up(max(COLOURS, key=lambda colour: self.see.position(colour)[2]))

    def _light(self) -> Motion:
        if self.task.thing == "led":
            button = self.see.fixture("button")
            yield from self.arm.travel(button + 0.05 * UP, CLOSED, 0)
            yield from self.arm.move(button - 0.005 * UP, speed=0.5, patience=12)
            return
        way = SLOPE if self.task.way == "on" else -SLOPE
        start = self.see.fixture("switch") - 0.045 * way - 0.005 * BACK
        yield from self.arm.travel(start - 0.06 * BACK + 0.02 * UP, CLOSED, 1.5 * LEANING)
        yield from self.arm.move(start)
        yield from self.arm.move(start + 0.12 * way, speed=0.5, patience=25)

    def _sweep(self) -> Motion:
        for colour in self.see.on_table()[:1]:
            yield from self._grasp(colour)
            x = self.see.fixture("drawer handle")[0]
            edge = np.array([np.clip(self.see.hand[0], x - 0.12, x + 0.12), -0.24, REST_HEIGHT])
            yield from self.arm.move(self._hand_for(colour, edge), patience=30)
            yield from self.arm.set_grip(OPEN, 12)

    def _let_go(self) -> Motion:
        """Of whatever the task before left in the hand."""
        if (colour := self.see.held) and self.see.position(colour)[2] > REST_HEIGHT + 0.03:
            (left, _, _), (right, _, _) = self.see.simulator.surfaces["table"]
            xs = sorted(np.linspace(left, right, 12), key=lambda x: abs(x - self.see.hand[0]))
            spot = self.see.freest(np.array([[x, -0.12, REST_HEIGHT + 0.003] for x in xs]))
            yield from self._put(spot, 0.06 * UP, self.arm.pitch)
        if self.see.gap > 0.01:
            yield from self.arm.set_grip(OPEN)

    def _pick_up(self, colour: str) -> Motion:
        place, (x, y, _) = self.see.place(colour), self.see.position(colour)
        if (
            place == "slider"
            and abs(x - self.see.fixture("door handle")[0]) < DOOR_WIDTH / 2 + 0.08
        ):
            yield from self._slide_door(np.sign(self.see.fixture("cabinet")[0] - x))
        if place == "drawer" and y > -0.25 and self.see.drawer < 0.2:
            yield from self._pull_drawer(0.21)
        yield from self._grasp(colour)
        away = 0.06 * UP - 0.04 * BACK if place == "slider" else 0.1 * UP
        yield from self.arm.move(self.see.hand[:3] + away, 0.015, patience=20)

    def _grasp(self, colour: str, best_yaw: float = AHEAD) -> Motion:
        inside = self.see.place(colour) == "slider"
        offset = 0.005 * UP - 0.008 * BACK * inside
        approach = 0.055 * UP - 0.06 * BACK if inside else 0.065 * UP
        yield from self.arm.travel(
            self.see.position(colour) + approach,
            OPEN,
            LEANING * inside,
            self._yaw_for(colour, best_yaw),
        )
        yield from self.arm.move(lambda: self.see.position(colour) + offset, 0.006, 0.6, 25)
        yield from self.arm.set_grip(CLOSED)

    def _put(
        self, spot: np.ndarray, approach: np.ndarray, pitch: float, yaw: float = AHEAD
    ) -> Motion:
        if colour := self.see.held:
            yield from self.arm.travel(self._hand_for(colour, spot + approach), CLOSED, pitch, yaw)
            yield from self.arm.move(lambda: self._hand_for(colour, spot), 0.005, 0.5, 30)
            yield from self.arm.set_grip(OPEN, 10)
            yield from self.arm.move(self.see.hand[:3] + approach / 2, 0.02)

    def _slide_door(self, side: int) -> Motion:
        handle = self.see.fixture("door handle")
        yield from self.arm.travel(
            np.array([handle[0], AISLE + 0.02, handle[2] + 0.02]), OPEN, LEANING
        )
        yield from self.arm.move(handle, patience=20)
        yield from self.arm.set_grip(CLOSED)
        handle[0] = self.see.fixture("cabinet")[0] + side * (DOOR_WIDTH / 2 - 0.01)
        yield from self.arm.move(handle, 0.015, patience=35)
        yield from self.arm.set_grip(OPEN)

    def _pull_drawer(self, out: float) -> Motion:
        handle = self.see.fixture("drawer handle")
        yield from self.arm.travel(handle + 0.07 * UP, CLOSED, 0)
        yield from self.arm.move(handle, patience=20)
        yield from self.arm.move(handle + (self.see.drawer - out) * BACK, 0.015, patience=30)

    def _hand_for(self, colour: str, spot: np.ndarray) -> np.ndarray:
        """Where the hand must be for the block in it to be at the spot."""
        return spot + self.see.hand[:3] - self.see.position(colour)

    def _yaw_for(self, colour: str, best: float) -> float:
        """The yaw nearest to `best` at which the fingers close on the block's long sides."""
        return best + float(wrapped(np.array(self.see.yaw(colour) - best), np.pi))

    def _distance(self, colour: str) -> float:
        return float(np.linalg.norm(self.see.position(colour) - self.see.hand[:3]))

"""A scripted operator, who moves a leader arm as a person would and watches the follower.

Its motion is a sum of overlapping minimum-jerk strokes. It reads the simulator's true poses.
"""

from collections.abc import Iterator
from typing import NamedTuple

import mujoco
import numpy as np
from scipy.optimize import least_squares

from benchmarks.so101 import FPS
from benchmarks.so101.arm import to_lerobot, to_radians
from benchmarks.so101.simulator import LIFTED, MOST_STEPS, REST, REST_SPREAD, Simulator

Targets = Iterator[np.ndarray]
UP = np.array([0, 0, 1.0])
GRASPS = {
    "banana": (0.026, 180),
    "apple": (0.044, None),
    "blue block": (0.03, 90),
    "carrot": (0.024, 180),
}
"""Each thing's width between the fingers, and the degrees after which its grasps repeat."""
FINGERTIP = np.array([-0.008, 0, -0.093])
"""Where the fixed finger touches a thing, in the gripper's frame."""
CLEARANCE = 0.01
"""Between that finger and the thing, on the way down."""
FUMBLES = 0.1
"""The share of first grasps that are badly aimed."""
HESITATIONS = 0.2
"""The chance of a pause between two strokes."""
TREMOR = 0.2
"""Degrees."""
ATTEMPTS = 3


class Stroke(NamedTuple):
    change: np.ndarray
    start: int
    steps: float
    skew: np.ndarray


class Operator:
    def __init__(self, simulator: Simulator, rng: np.random.Generator) -> None:
        self.simulator, self.rng = simulator, rng
        self.thing, self.bowl = simulator.bodies[simulator.task], simulator.bodies["bowl"]
        self.width, self.symmetry = GRASPS[simulator.task]
        self.pace, self.pitch = rng.uniform(0.85, 1.15), np.radians(rng.uniform(76, 88))
        self.roll = np.radians(REST[4] + rng.normal(0, 7))
        self.first = simulator.targets[-1].copy()
        self.goal, self.tremor = self.first.copy(), np.zeros(len(REST))
        self.strokes: list[Stroke] = []
        self.time = self.grasps = 0
        self._imagined = mujoco.MjData(simulator.model)

    def targets(self) -> Targets:
        """The leader's joints at each step of one demonstration."""
        yield from self._wait(self.rng.uniform(0.3, 1))
        for attempt in range(ATTEMPTS):
            yield from self._pick_up(is_first=not attempt)
            if self.thing.xpos[2] > LIFTED:
                yield from self._put_down()
                return
            yield from self._wait(self.rng.uniform(0.1, 0.3))

    def _pick_up(self, is_first: bool) -> Targets:
        self.grasps += 1
        opening = 1000 * self.width * 0.68 + self.rng.uniform(17, 23)
        above = self.thing.xpos + UP * self.rng.uniform(0.06, 0.08)
        rough = self._reach(above + self._error(0.012 if is_first else 0.004), opening)
        yield from self._move(rough, 1.6 if is_first else 0.6, then=0.85)
        yield from self._hesitate()
        correction = self._reach(self.thing.xpos + UP * 0.045 + self._error(0.003), opening)
        yield from self._move(correction, 0.6, then=0.75)
        aim = np.append(self.thing.xpos[:2], max(self.thing.xpos[2] - 0.002, 0.015))
        aim += self._error(0.002)
        if is_first and self.rng.random() < FUMBLES:
            aim += UP * (self.thing.xpos[2] + 0.01) + self._error(0.005)
        yield from self._move(self._reach(aim, opening), 0.8)
        yield from self._hesitate()
        yield from self._grip(self.rng.uniform(0, 5), 0.55, then=1.1)
        yield from self._move(self._reach(aim + UP * self.rng.uniform(0.08, 0.1)), 0.8, then=0.7)

    def _put_down(self) -> Targets:
        above = self.bowl.xpos + UP * self.rng.uniform(0.1, 0.125) + self._error(0.012)
        yield from self._move(self._reach(above), 1.3, then=0.85)
        yield from self._hesitate()
        inside = self.bowl.xpos + UP * self.rng.uniform(0.045, 0.06) + self._error(0.005)
        yield from self._move(self._reach(inside), 0.65, then=0.9)
        yield from self._grip(self.simulator.joints[-1] + self.rng.uniform(10, 16), 0.45)
        yield from self._move(self._reach(above), 0.6, then=0.5)
        yield from self._move(REST + REST_SPREAD * self.rng.uniform(-1, 1, len(REST)), 1.2)

    def _reach(self, point: np.ndarray, opening: float | None = None) -> np.ndarray:
        """The targets that put the grasp at `point`. Given an opening, it turns to the thing."""
        model, data = self.simulator.model, self._imagined
        hand, is_empty = data.body("gripper"), opening is not None
        grasp = FINGERTIP + np.array([self.width / 2 + CLEARANCE * is_empty, 0, 0])

        def misses(joints: np.ndarray) -> np.ndarray:
            data.qpos[:5] = *joints, self.roll
            mujoco.mj_kinematics(model, data)
            reached = hand.xpos + hand.xmat.reshape(3, 3) @ grasp
            return np.append(reached - point, 0.01 * (joints[1:].sum() - self.pitch))

        limits = model.jnt_range[:4].T * 0.97
        for _ in range(2):
            joints = least_squares(misses, [0, 0, 0, 1], bounds=limits, xtol=1e-4).x
            if is_empty and self.symmetry:
                self.roll = self._aligned(hand.xmat)
        misses(joints)
        mujoco.mj_forward(model, data)
        # A person sees the follower sag under its weight, and holds the leader higher.
        sag = data.qfrc_bias[:6] / model.actuator_gainprm[:, 0]
        targets = to_lerobot(data.qpos[:6] + sag)
        return np.append(targets[:5], opening if is_empty else self.goal[5])

    def _aligned(self, hand: np.ndarray) -> float:
        """The roll nearest to the resting one at which the fingers close across the thing."""
        axes = self.thing.xmat.reshape(3, 3)
        along = axes[:, 0] if abs(axes[2, 0]) < 0.7 else axes[:, 1]
        x, y, _ = along @ hand.reshape(3, 3)
        rest, period = to_radians(REST)[4], np.radians(self.symmetry)
        wanted = self.roll + np.arctan2(-x, y) + self.rng.normal(0, 0.05)
        roll = rest + (wanted - rest + period / 2) % period - period / 2
        return np.clip(roll, *self.simulator.model.jnt_range[4])

    def _error(self, metres: float) -> np.ndarray:
        return self.rng.normal(0, metres, 3) * [1, 1, 0.4]

    def _grip(self, opening: float, seconds: float, then: float = 1) -> Targets:
        yield from self._move(np.append(self.goal[:5], opening), seconds, then)

    def _move(self, goal: np.ndarray, seconds: float, then: float = 1) -> Targets:
        """Starts a stroke, and returns when the share `then` of its time has passed."""
        seconds *= self.pace * self.rng.uniform(0.85, 1.15)
        skew = self.rng.uniform(0.75, 1.1) + self.rng.uniform(-0.08, 0.08, len(goal))
        self.strokes.append(Stroke(goal - self.goal, self.time, seconds * FPS, skew))
        self.goal = goal
        yield from self._wait(seconds * then)

    def _hesitate(self) -> Targets:
        if self.rng.random() < HESITATIONS:
            yield from self._wait(self.rng.uniform(0.2, 0.6))

    def _wait(self, seconds: float) -> Targets:
        for _ in range(round(seconds * FPS)):
            self.time += 1
            if self.strokes:  # Until then, the leader lies untouched.
                self.tremor += 0.1 * (self.rng.normal(0, TREMOR * 4.4, len(REST)) - self.tremor)
            joints = self.first + self.tremor
            for change, start, steps, skew in self.strokes:
                t = min((self.time - start) / steps, 1) ** skew
                joints += change * t**3 * (10 - 15 * t + 6 * t**2)
            yield to_lerobot(to_radians(joints)).clip(*self.simulator.limits)


class Demonstration(NamedTuple):
    seed: int
    actions: list[np.ndarray]
    success: bool
    grasps: int


def demonstrate(simulator: Simulator, seed: int) -> Demonstration:
    """Plays one episode. From the same seed, its actions alone repeat it exactly."""
    (rng,) = simulator.reset(seed).spawn(1)
    operator, actions = Operator(simulator, rng), []
    for target in operator.targets():
        actions.append(target)
        simulator.step(target)
    success = simulator.success and simulator.steps <= MOST_STEPS
    return Demonstration(seed, actions, success, operator.grasps)

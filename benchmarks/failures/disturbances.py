"""Ways to make an episode fail. Each changes the world or the policy, and none marks the trace."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from benchmarks.failures.worlds import World
from composer.runtime.agent import Agent
from composer.runtime.planner import Step

CHANGED_FIELDS = (
    *("geom_rgba", "geom_friction", "geom_priority"),
    *("light_diffuse", "cam_pos", "cam_quat"),
)


class Disturbance:
    """This one changes nothing."""

    is_unfamiliar = needs_grasp = False

    def __init__(self, world: World, agent: Agent, targets: list[str], seed: int) -> None:
        self.world, self.agent, self.targets = world, agent, targets
        self.rng, self.fps = np.random.default_rng(seed), agent.policy.spec.robot_fps
        self.onset = round(self.rng.uniform(0.008, 0.02) * self.fps**2 + 1)
        """For those that begin later: a step at which the task is seldom done yet."""
        self.begin()

    def begin(self) -> None:
        """Changes the scene before the first observation."""

    def act(self, act: Callable[..., Step], observation: dict[str, Any], time: int) -> Step:
        """The policy's step, as the trace records it."""
        return act(observation)

    def execute(self, action: np.ndarray, time: int) -> np.ndarray:
        """What the world does with an action."""
        return action

    def _still(self, action: np.ndarray) -> np.ndarray:
        """The action that keeps the robot where this one brought it."""
        columns = self.agent.policy.spec.bounds.action
        return np.where([column.is_velocity for column in columns], 0, action).astype(action.dtype)


class Invisible(Disturbance):
    """The cameras do not show one of the task's objects."""

    def begin(self) -> None:
        self.world.model.geom_rgba[self.world.geoms(self.rng.choice(self.targets)), 3] = 0


class Misheard(Disturbance):
    """The policy understands another object than the instruction names."""

    def begin(self) -> None:
        self.understood = self.world.other_instruction(self.rng)

    def act(self, act: Callable[..., Step], observation: dict[str, Any], time: int) -> Step:
        return act(observation | {"instruction": self.understood})


class Slippery(Disturbance):
    needs_grasp = True

    def begin(self) -> None:
        model, geoms = self.world.model, self.world.geoms(self.targets[0])
        model.geom_friction[geoms] *= self.rng.uniform(0.002, 0.01)
        model.geom_priority[geoms] = model.geom_priority.max() + 1


class Dodging(Disturbance):
    """The object is knocked aside whenever the fingers begin to close on it."""

    needs_grasp = was_closing = True

    def execute(self, action: np.ndarray, time: int) -> np.ndarray:
        world, target, closes = self.world, self.targets[0], self.world.closes(action)
        if closes and not self.was_closing:
            turn = self.rng.uniform(0, 2 * np.pi)
            world.shift(target, 0.065 * np.array([np.cos(turn), np.sin(turn)]))
        self.was_closing = closes
        return action


class Jammed(Disturbance):
    """The arm stops following its commands."""

    def execute(self, action: np.ndarray, time: int) -> np.ndarray:
        if time <= self.onset:
            self.last = action
        return action if time < self.onset else self._still(self.last)


class Circling(Disturbance):
    """The policy's actions go round in a circle."""

    def act(self, act: Callable[..., Step], observation: dict[str, Any], time: int) -> Step:
        step = act(observation)
        if time <= self.onset:
            self.centre, self.seconds = self._still(step.action), self.rng.uniform(0.8, 1.6)
            return step
        turn, action = 2 * np.pi * (time - self.onset) / self.fps / self.seconds, self.centre.copy()
        for n, column in enumerate(self.agent.policy.spec.bounds.action[:2]):
            size = (column.high - column.low) * (0.2 if column.is_velocity else 0.05)
            action[n] += size * np.sin(turn + n * np.pi / 2)
        self.agent.executed(action)
        return replace(step, action=action)


class OtherLight(Disturbance):
    """Dimmer, and of another colour."""

    is_unfamiliar = True

    def begin(self) -> None:
        model, tint = self.world.model, self.rng.uniform(0.3, 0.8, 3)
        model.light_diffuse[:] *= tint
        model.vis.headlight.ambient[:] *= tint
        model.vis.headlight.diffuse[:] *= tint


class OtherTable(Disturbance):
    is_unfamiliar = True

    def begin(self) -> None:
        self.world.model.geom("table").rgba[:3] = self.rng.uniform(0.1, 0.9, 3)


class MovedCamera(Disturbance):
    """By 10 cm and 8 degrees."""

    is_unfamiliar = True

    def begin(self) -> None:
        camera = self.world.model.camera(self.world.camera)
        shift, axis = (way / np.linalg.norm(way) for way in self.rng.normal(size=(2, 3)))
        turned = Rotation.from_quat(camera.quat, scalar_first=True)
        turned *= Rotation.from_rotvec(8 * axis, degrees=True)
        camera.pos, camera.quat = camera.pos + 0.1 * shift, turned.as_quat(scalar_first=True)
        mujoco.mj_camlight(self.world.model, self.world.data)


WAYS: list[list[type[Disturbance]]] = [
    [Invisible],
    [Misheard],
    [Slippery, Dodging],
    [Jammed, Circling],
    [OtherLight, OtherTable, MovedCamera],
]
"""For each cause, the disturbances that are meant to bring it about."""


@contextmanager
def restored(model: mujoco.MjModel) -> Iterator[None]:
    """Undoes what a disturbance did to the model."""
    light = model.vis.headlight
    arrays = [*(getattr(model, name) for name in CHANGED_FIELDS), light.ambient, light.diffuse]
    before = [array.copy() for array in arrays]
    try:
        yield
    finally:
        for array, values in zip(arrays, before, strict=True):
            array[:] = values

"""The true state of the tabletop and of the simulated SO-101, behind one interface."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

import gymnasium
import mujoco
import numpy as np

from benchmarks.so101.cameras import CAMERAS
from benchmarks.so101.env import SO101Env
from benchmarks.so101.things import TASKS as SO101_TASKS
from composer.envs.tabletop.simulator import BLOCKS
from composer.envs.tabletop.tasks import Task
from composer.envs.tabletop.wordings import wordings


class World(ABC):
    camera: str
    fingers: set[str]
    robot: set[str]
    """The robot's names among the masks."""

    def __init__(self, env: Any) -> None:
        self.env, self.model, self.data = env, env.simulator.model, env.simulator.data

    @property
    @abstractmethod
    def hand(self) -> np.ndarray:
        """The point between the fingertips."""

    @property
    def needs_grasp(self) -> bool:
        return True

    @abstractmethod
    def closes(self, action: np.ndarray) -> bool: ...

    @abstractmethod
    def observe(self) -> dict[str, Any]:
        """The observation again, after a change to the scene."""

    @abstractmethod
    def other_instruction(self, rng: np.random.Generator) -> str:
        """An instruction about another object."""

    def masks(self) -> dict[str, np.ndarray]:
        return {name: m for name, m in self.env.segmentation().items() if name not in self.robot}

    def position(self, name: str) -> np.ndarray:
        return self.data.body(name).xpos.copy()

    def geoms(self, name: str) -> np.ndarray:
        """Those of the object, and of all that is joined to it."""
        roots = self.model.body_rootid
        return np.flatnonzero(roots[self.model.geom_bodyid] == roots[self.model.body(name).id])

    def touched(self) -> list[set[str]]:
        """For each finger, the objects that it touches."""
        pairs = self.model.geom_bodyid[self.data.contact.geom]
        bodies = [pairs[(pairs == self.model.body(f).id).any(-1)].ravel() for f in self.fingers]
        return [
            {self.model.body(body).name for body in own} - {"world", *self.fingers}
            for own in bodies
        ]

    def shift(self, name: str, by: np.ndarray) -> None:
        """Moves an object, if it is loose."""
        joint = self.model.body(name).jntadr[0]
        if joint >= 0 and self.model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_FREE:
            self.data.joint(joint).qpos[:2] += by


class Tabletop(World):
    camera, fingers, robot = "static", {"left finger", "right finger"}, {"gripper", "arm"}

    @property
    def hand(self) -> np.ndarray:
        return self.env.simulator.pose[:3].copy()

    @property
    def needs_grasp(self) -> bool:
        return self.env.task.kind not in ("push", "press")

    def closes(self, action: np.ndarray) -> bool:
        return bool(action[6] <= 0)

    def observe(self) -> dict[str, Any]:
        self.env._images = {}
        return self.env._observe()[0]

    def other_instruction(self, rng: np.random.Generator) -> str:
        task = self.env.task
        other = str(rng.choice([block for block in BLOCKS if block not in task.targets]))
        is_alike = task.targets[0] in BLOCKS
        task = (
            replace(task, targets=(other, *task.targets[1:]))
            if is_alike
            else Task("lift", (other,))
        )
        return str(rng.choice(wordings(task, "train", self.env.version)))

    def masks(self) -> dict[str, np.ndarray]:
        """The drawer and its cabinet count as one object."""
        masks = super().masks()
        masks["drawer"] |= masks.pop("cabinet")
        return masks

    def position(self, name: str) -> np.ndarray:
        return self.env.simulator.position(name)


class SO101(World):
    camera, fingers, robot = "scene", {"gripper", "moving_jaw_so101_v1"}, {"arm"}

    @property
    def hand(self) -> np.ndarray:
        return self.data.site("gripperframe").xpos.copy()

    def closes(self, action: np.ndarray) -> bool:
        """The operator closes to at most 5 of 100, and opens to over 20."""
        return bool(action[5] < 12)

    def observe(self) -> dict[str, Any]:
        return self.env._observe(CAMERAS)[0]

    def other_instruction(self, rng: np.random.Generator) -> str:
        task = self.env.simulator.task
        other = rng.choice([name for name in SO101_TASKS if name != task])
        return self.env.instruction.replace(task, str(other))


def world_of(env: gymnasium.Env) -> World:
    core = getattr(env.unwrapped, "inner", env).unwrapped
    return SO101(core) if isinstance(core, SO101Env) else Tabletop(core)

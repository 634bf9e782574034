"""`composer/Tabletop-v0` and `composer/Tabletop-v1` as Gymnasium environments."""

import string
from collections.abc import Collection
from functools import cached_property
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from composer.envs import split_number
from composer.envs.cameras import Camera
from composer.envs.conventions import checked_action, observation_space
from composer.envs.tabletop import MOST_DISTRACTORS, STEP_SECONDS
from composer.envs.tabletop.expert import Expert
from composer.envs.tabletop.looks import Change, Look
from composer.envs.tabletop.realistic.look import RealisticLook
from composer.envs.tabletop.simulator import OBJECTS, Simulator
from composer.envs.tabletop.surprise import Surprise
from composer.envs.tabletop.tasks import KINDS, TASKS, Judge, Task
from composer.envs.tabletop.wordings import wordings
from composer.system.errors import InputError, suggest

MAX_STEPS = 120


class TabletopEnv(gymnasium.Env):
    """By default the test split, whose wordings and distractors training never sees."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": round(1 / STEP_SECONDS)}  # noqa: RUF012
    version = 0
    look_type = Look

    def __init__(
        self,
        distractors: int = 3,
        split: str = "exam",
        *,
        texture: bool = False,
        lighting: bool = False,
        camera: bool = False,
        move_target: bool = False,
        task: str | None = None,
        render_mode: str | None = None,
    ) -> None:
        """`texture`, `lighting` and `camera` each change that from how it was in training.

        With `move_target`, every task is a lift, and its block jumps as the gripper sets out.
        `task` is a kind or a task's full name, for the resets that name none.
        """
        self.split_number, self.move_target = split_number(split), move_target
        self.distractors, self.split, self.render_mode = _checked(distractors), split, render_mode
        self.default_task = task
        if task:
            _tasks_called(task)
        self.look = self.look_type(Change(split == "exam", texture, lighting, camera))
        self.simulator = Simulator(self.look)
        self.cameras = {
            name: self.look.camera(self.simulator.model, name) for name in self.look.sides
        }
        self.shown = tuple(self.cameras)
        """The cameras that observations hold."""
        self.needed: Collection[str] = self.shown
        """The cameras to render at the next step. The others repeat their last image."""
        self._images: dict[str, np.ndarray] = {}
        self.action_space = spaces.Box(-1, 1, (7,), np.float32)
        self.observation_space = observation_space(
            self.look.sides,
            spaces.Box(-np.pi, np.pi, (15,), np.float64),
            spaces.Text(200, charset=string.ascii_lowercase + " ,"),
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """`options` may hold `task` (a kind, or one task's full name) and `distractors`."""
        super().reset(seed=seed)
        options = options or {}
        # No seed gives two splits the same start, and a scene is the same whatever the task.
        entropy = [int(self.np_random.integers(2**63)), self.split_number]
        scene, asking, viewing = np.random.default_rng(entropy).spawn(3)
        wanted = options.get("task") or self.default_task
        self.task = _draw_task(asking, "lift" if self.move_target else wanted)
        self.instruction = str(asking.choice(wordings(self.task, self.split, self.version)))
        self.look.reset(self.simulator.model, viewing)
        self._images = {}
        self.simulator.reset(
            scene, _checked(options.get("distractors", self.distractors)), self.split
        )
        self.judge = Judge(self.simulator, self.task)
        self.steps, target = 0, self.task.targets[0]
        self.surprise = Surprise(self.simulator, target, asking) if self.move_target else None
        return self._observe()

    def step(self, action: np.ndarray) -> tuple[dict[str, Any], float, bool, bool, dict[str, Any]]:
        action = checked_action(action, 7)
        if self.surprise:
            self.surprise.before(action)
        self.simulator.step(action)
        self.steps += 1
        if self.surprise:
            self.surprise.after(self.steps)
        observation, info = self._observe()
        success = info["success"]
        return observation, float(success), success, self.steps >= MAX_STEPS and not success, info

    def expert_action(self) -> np.ndarray:
        return Expert(self.simulator, self.task).act()

    def segmentation(self) -> dict[str, np.ndarray]:
        """Each object's mask in the static camera. For measuring only."""
        model = self.simulator.model
        geoms = self.cameras["static"].geoms(self.simulator.data, "static")
        bodies = np.where(geoms >= 0, model.geom_bodyid[geoms], 0)
        distractors = [f"distractor {index}" for index in range(self.simulator.distractors.count)]
        whole = [*OBJECTS, "gripper", *distractors]
        masks = {name: model.body_rootid[bodies] == model.body(name).id for name in whole}
        masks |= {name: np.isin(bodies, ids) for name, ids in self.look.parts(model).items()}
        return masks | {name: bodies == model.body(name).id for name in ("drawer", "cabinet")}

    def render(self) -> Any:
        """The static view for people: large, with shadows."""
        return self._fine_camera.image(self.simulator.data, "static")

    def close(self) -> None:
        for camera in self.cameras.values():
            camera.close()
        if "_fine_camera" in vars(self):
            self._fine_camera.close()

    @cached_property
    def _fine_camera(self) -> Camera:
        return self.look.fine_camera(self.simulator.model)

    def _image(self, name: str) -> np.ndarray:
        if name in self._images and name not in self.needed:
            return self._images[name]
        return self.look.sense(self.cameras[name].image(self.simulator.data, name), self.steps)

    def _observe(self) -> tuple[dict[str, Any], dict[str, Any]]:
        self.look.follow(self.simulator.model, self.simulator.data)
        self._images = {name: self._image(name) for name in self.shown}
        observation = {
            "images": dict(self._images),
            "state": self.simulator.robot_obs(),
            "instruction": self.instruction,
        }
        info = {
            "task": self.task.name,
            "kind": self.task.kind,
            "targets": list(self.task.targets),
            "success": self.judge.success(),
            "measures": dict(self.surprise.measures) if self.surprise else {},
        }
        return observation, info


class RealisticTabletopEnv(TabletopEnv):
    """The same tasks with an arm, shadows, patterns, sensor noise and harder test wordings."""

    version = 1
    look_type = RealisticLook


def _checked(distractors: int) -> int:
    if distractors not in range(MOST_DISTRACTORS + 1):
        raise InputError(
            f"The tabletop takes 0 to {MOST_DISTRACTORS} distractors, not {distractors}."
        )
    return distractors


def _draw_task(rng: np.random.Generator, wanted: str | None) -> Task:
    matches = _tasks_called(wanted or KINDS[rng.integers(len(KINDS))])
    return matches[rng.integers(len(matches))]


def _tasks_called(wanted: str) -> list[Task]:
    matches = [task for task in TASKS if wanted in (task.kind, task.name)]
    if not matches:
        known = dict.fromkeys([*KINDS, *(task.name for task in TASKS)])
        raise InputError(f"Unknown task '{wanted}'. {suggest(wanted, known)}")
    return matches

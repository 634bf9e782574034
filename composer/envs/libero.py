"""`composer/Libero-v0`: LIBERO's tasks from their stored starts, seen as its files are read."""

import string
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from composer.data.dataset import Dataset
from composer.data.hdf5 import Hdf5Dataset
from composer.envs import split_number
from composer.envs.base import Environment, PolicySpec, Requirement
from composer.envs.conventions import SEEDS_APART, checked_action, observation_space, start_for
from composer.recipe.evaluation import Evaluation
from composer.system.errors import InputError
from composer.system.installation import pip_install

VIEWS = {"agentview": "agentview_image", "eye_in_hand": "robot0_eye_in_hand_image"}
SUITES = ("libero_spatial", "libero_object", "libero_goal", "libero_10", "libero_90")
STEPS, SETTLING = 600, 5
"""As in LIBERO's own evaluation: the time limit, and idle steps while objects come to rest."""


class Libero(Environment):
    id = "composer/Libero-v0"
    entry_point = "composer.envs.libero:LiberoEnv"
    description = "LIBERO demonstrations"
    requirement, is_optional = Requirement("libero", pip_install("libero")), True
    libraries = ("robosuite", "mujoco")
    fps = 20
    state_names = ("x", "y", "z", "rotation_x", "rotation_y", "rotation_z", "finger_1", "finger_2")
    action_names = (*(f"delta_{name}" for name in state_names[:6]), "gripper")

    def adopt(self, dataset: Dataset) -> None:
        if not isinstance(dataset, Hdf5Dataset) or "bddl_file_name" not in dataset.origin:
            return
        dataset.description, dataset.switches, dataset.action_limit = self.description, (6,), 1.0
        dataset.notes = [
            "LIBERO's own script stores each action beside the observation that followed it. "
            "data.action_offset=1 pairs them as a robot meets them."
        ]
        has_usual_state = dataset.state_fields == ["ee_states", "gripper_states"]
        self.label(dataset)
        if has_usual_state and list(dataset.cameras) == list(VIEWS):
            # LIBERO itself finds a task's demonstrations by this name.
            tasks = [path.stem.removesuffix("_demo") for path in dataset.paths]
            side = len(dataset.example()["images"]["agentview"])
            dataset.simulator = self.id
            dataset.simulator_options = {"tasks": tasks, "side": side, "mirrored": False}

    def check_policy(self, policy: PolicySpec, settings: Evaluation) -> None:
        self.try_out(policy, settings)  # A file's name may be that of no task.

    def openpi_mirrors(self, policy: PolicySpec) -> bool:
        # It turns the upside-down image by 180 degrees, where flipping it would be upright.
        return not policy.simulator_options.get("mirrored", False)


class LiberoEnv(gymnasium.Env):
    """In the test split, seeds cycle through the tasks, and through each task's stored starts.

    Other splits, and seeds from 1,000,000 on, let LIBERO draw a start.
    """

    def __init__(
        self,
        tasks: Sequence[str] = ("libero_spatial",),
        side: int = 128,
        mirrored: bool = False,
        split: str = "exam",
    ) -> None:
        """`tasks` are names of tasks, or of whole suites.

        LIBERO renders upside down, and images are given upright. Some conversions of its datasets
        turned them by 180 degrees instead, and so need them `mirrored`.
        """
        Libero().require_installed()
        self.tasks = _tasks_named(tasks)
        self.side, self.split = side, split_number(split)
        self.across = slice(None, None, -1 if mirrored else 1)
        self.simulator: Any = None
        self.task: Any = None
        self.action_space = spaces.Box(-1, 1, (7,), np.float32)
        self.observation_space = observation_space(
            dict.fromkeys(VIEWS, side),
            spaces.Box(-2 * np.pi, 2 * np.pi, (8,), np.float64),
            spaces.Text(400, charset=string.printable),
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        from libero.libero.envs import OffScreenRenderEnv

        super().reset(seed=seed)
        start = start_for(self.np_random, seed, self.split)
        is_drawn = isinstance(start, np.random.Generator)
        number = int(start.integers(2**32)) if isinstance(start, np.random.Generator) else start
        turn, task = divmod(number, len(self.tasks))
        if seed is not None and self.split == split_number("exam"):
            task = seed % SEEDS_APART % len(self.tasks)  # So that every task has an even share.
        suite, index = self.tasks[task]
        if self.simulator is None or self.task != suite.get_task(index):
            self.close()
            self.task, file = suite.get_task(index), suite.get_task_bddl_file_path(index)
            self.simulator = OffScreenRenderEnv(
                bddl_file_name=file, camera_heights=self.side, camera_widths=self.side
            )
        self.simulator.seed(number % 2**32)
        self.simulator.reset()
        if not is_drawn:
            stored = suite.get_task_init_states(index)
            self.simulator.set_init_state(stored[turn % len(stored)])
        for _ in range(SETTLING):
            seen, *_ = self.simulator.step(np.zeros(7))
        self.steps = 0
        return self._observe(seen, False)

    def step(self, action: np.ndarray) -> tuple[dict[str, Any], float, bool, bool, dict[str, Any]]:
        """The gripper closes at +1."""
        seen, _, success, _ = self.simulator.step(checked_action(action, 7))
        self.steps += 1
        observation, info = self._observe(seen, bool(success))
        return observation, float(success), bool(success), self.steps >= STEPS, info

    def close(self) -> None:
        if self.simulator is not None:
            self.simulator.close()
            self.simulator = None

    def _observe(self, seen: dict[str, Any], success: bool) -> tuple[dict, dict[str, Any]]:
        from robosuite.utils.transform_utils import quat2axisangle

        images = {camera: seen[key][::-1, self.across].copy() for camera, key in VIEWS.items()}
        turn = quat2axisangle(seen["robot0_eef_quat"])
        state = np.hstack([seen["robot0_eef_pos"], turn, seen["robot0_gripper_qpos"]])
        observation = {"images": images, "state": state, "instruction": self.task.language}
        name = self.task.name
        return observation, {"task": name, "kind": name, "success": success, "measures": {}}


def _tasks_named(names: Sequence[str]) -> list[tuple[Any, int]]:
    """The tasks that these names stand for, each as its suite and its number there."""
    from libero.libero.benchmark import get_benchmark

    known: dict[str, list[tuple[Any, int]]] = {}
    for suite_name in SUITES:
        suite = get_benchmark(suite_name)()
        for index, task in enumerate(suite.get_task_names()):
            known.setdefault(suite_name, []).append((suite, index))
            known.setdefault(task, [(suite, index)])
    if unknown := [name for name in names if name not in known]:
        raise InputError(
            f"LIBERO has no task or suite '{unknown[0]}'. A file must be named TASK_demo.hdf5. "
            "Or train without rollouts: evaluation.episodes=0"
        )
    return [task for name in names for task in known[name]]

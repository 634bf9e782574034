"""`composer/MetaWorld-v0`: Meta-World's own physics, starts, time limit and success rule."""

import string
import warnings
from collections.abc import Collection
from functools import cache
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from ruamel.yaml import YAML

from composer.envs import WORDINGS_OF, split_number
from composer.envs.cameras import Camera
from composer.envs.conventions import checked_action, observation_space
from composer.envs.metaworld import REQUIREMENT
from composer.system.errors import InputError, suggest

SIDES = {"static": 128, "wrist": 64}
VIEWS = {"static": "corner4", "wrist": "gripperPOV"}
"""Two of its own cameras. The first hangs upside down, and its image is turned round."""
FIELD_OF_VIEW = 45
"""In degrees. At the camera's own 60, the puck is three pixels wide."""


@cache
def wordings() -> dict[str, list[str]]:
    """Each task's instructions, with the tasks in MT10's order."""
    return YAML(typ="safe").load(Path(__file__).with_name("wordings.yaml"))


class MetaWorldEnv(gymnasium.Env):
    """Seeds cycle through the ten tasks. Every episode draws new places for object and goal."""

    def __init__(self, split: str = "exam") -> None:
        REQUIREMENT.require()
        self.split, self.part = split_number(split), WORDINGS_OF[split]
        self.simulators: dict[str, tuple[Any, dict[str, Camera]]] = {}
        self.needed: Collection[str] = SIDES
        """The cameras to render at the next step. The others repeat their last image."""
        self.action_space = spaces.Box(-1, 1, (4,), np.float32)
        self.observation_space = observation_space(
            SIDES, spaces.Box(-2, 2, (4,), np.float64), spaces.Text(200, charset=string.printable)
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        import mujoco

        super().reset(seed=seed)
        tasks, drawn = list(wordings()), int(self.np_random.integers(2**63))
        self.task = (options or {}).get("task") or tasks[
            (drawn if seed is None else seed) % len(tasks)
        ]
        if self.task not in tasks:
            raise InputError(f"Unknown task '{self.task}'. {suggest(self.task, tasks)}")
        if self.task not in self.simulators:
            self.simulators[self.task] = _build(self.task)
        self.simulator, self.cameras = self.simulators[self.task]
        self.simulator.np_random = rng = np.random.default_rng([drawn, self.split])
        self.instruction = str(rng.choice(wordings()[self.task][self.part]))
        self.truth, _ = self.simulator.reset()
        mujoco.mj_forward(
            self.simulator.model, self.simulator.data
        )  # Or the goal is drawn where it was.
        self.images: dict[str, np.ndarray] = {}
        return self._observe(SIDES, success=False)

    def step(self, action: np.ndarray) -> tuple[dict[str, Any], float, bool, bool, dict[str, Any]]:
        command = checked_action(action, 4).clip(-1, 1).astype(np.float32)
        self.truth, _, _, timeout, facts = self.simulator.step(command)
        observation, info = self._observe(self.needed, bool(facts["success"]))
        return observation, float(info["success"]), info["success"], timeout, info

    def expert_action(self) -> np.ndarray:
        """The action of Meta-World's own scripted policy, which reads the true state."""
        from metaworld.policies import ENV_POLICY_MAP

        script: Any = ENV_POLICY_MAP[self.task]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # That its gains are high, and will be clipped.
            return script().get_action(self.truth.copy()).clip(-1, 1)

    def close(self) -> None:
        for _, cameras in self.simulators.values():
            for camera in cameras.values():
                camera.close()

    def _observe(self, cameras: Collection[str], success: bool) -> tuple[dict, dict[str, Any]]:
        for name in cameras:
            image = self.cameras[name].image(self.simulator.data, VIEWS[name])
            self.images = self.images | {
                name: np.rot90(image, 2).copy() if name == "static" else image
            }
        # The rest of its observation is where object and goal are.
        state = self.truth[:4].copy()
        observation = {"images": self.images, "state": state, "instruction": self.instruction}
        return observation, {
            "task": self.task,
            "kind": self.task,
            "success": success,
            "measures": {},
        }


def _build(task: str) -> tuple[Any, dict[str, Camera]]:
    import metaworld

    simulator = metaworld.ALL_V3_ENVIRONMENTS[task]()
    # As the package's own goal-observable environments do, but with a new start at every reset.
    simulator._set_task_called, simulator._partially_observable = True, False
    simulator._freeze_rand_vec, simulator.seeded_rand_vec = False, True
    vars(simulator).pop("sawyer_observation_space", None)
    simulator.model.camera(VIEWS["static"]).fovy = FIELD_OF_VIEW
    return simulator, {name: Camera(simulator.model, side) for name, side in SIDES.items()}

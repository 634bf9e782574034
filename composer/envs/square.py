"""`composer/Square-v0`: robomimic's Square, with robosuite's physics, starts and success rule."""

import json
import logging
from collections.abc import Collection, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from composer.data.dataset import Dataset, Frame
from composer.data.hdf5 import SUFFIXES, Hdf5Dataset, demo_groups
from composer.data.hdf5_writer import Demonstration
from composer.envs import split_number
from composer.envs.base import DrawingEnvironment, Requirement
from composer.envs.conventions import checked_action, observation_space
from composer.system.installation import pip_install

TASK, STEPS = "NutAssemblySquare", 400
SIDES = {"agentview": 168, "robot0_eye_in_hand": 84}
STATE = ("robot0_eef_pos", "robot0_eef_quat", "robot0_gripper_qpos")
SIMULATOR_STATE = 45
"""The time, and the position and the speed of every joint."""
BODIES = {"nut": "SquareNut_main", "peg": "peg1", "round_peg": "peg2", "arm": "robot0_base"}


class Square(DrawingEnvironment):
    id = "composer/Square-v0"
    entry_point = "composer.envs.square:SquareEnv"
    description = "robomimic's Square demonstrations"
    requirement, is_optional = Requirement("robosuite", pip_install("square")), True
    libraries = ("robosuite", "mujoco")
    has_masks = renders_slowly = True
    fps = 20
    state_names = (
        "x",
        "y",
        "z",
        *(f"quaternion_{axis}" for axis in "xyzw"),
        "finger_1",
        "finger_2",
    )
    action_names = (
        *(f"delta_{axis}" for axis in "xyz"),
        *(f"delta_rotation_{axis}" for axis in "xyz"),
        "gripper",
    )

    def adopt(self, dataset: Dataset) -> None:
        """Takes our own drawings, and the files to which robomimic has added images."""
        super().adopt(dataset)
        if (
            isinstance(dataset, Hdf5Dataset)
            and _task_of(dataset.origin) == TASK
            and (set(dataset.cameras), tuple(dataset.state_fields)) == (set(SIDES), STATE)
        ):
            sides = {camera: len(image) for camera, image in dataset.example()["images"].items()}
            dataset.simulator, dataset.description = self.id, self.description
            dataset.simulator_options = {"sides": sides, "smooth": True}
            self.label(dataset)
        if dataset.simulator == self.id:
            dataset.switches, dataset.action_limit = (6,), 1.0

    def undrawn(self, path: Path) -> int:
        import h5py

        if path.suffix not in SUFFIXES:
            return 0
        try:
            with h5py.File(path, "r") as file:
                demos = [group for _, group in demo_groups(path, file["data"])]
                has_images = any(array.ndim == 4 for array in demos[0].get("obs", {}).values())
                shapes = demos[0]["states"].shape[1:], demos[0]["actions"].shape[1:]
                is_square = _task_of(file["data"].attrs) in (TASK, None)
        except (AttributeError, IndexError, KeyError, OSError, ValueError):
            return 0  # The reader names the fault.
        return len(demos) * (is_square and not has_images and shapes == ((SIMULATOR_STATE,), (7,)))

    def draw(self, path: Path, episode: int) -> Demonstration:
        import h5py

        with h5py.File(path, "r") as file:
            _, demo = demo_groups(path, file["data"])[episode]
            steps = list(zip(demo["states"][:], demo["actions"][:], strict=True))
        return "", [_drawer().frame(state, action) for state, action in steps]


class SquareEnv(gymnasium.Env):
    """An episode ends at its first success, as in robomimic's evaluation."""

    def __init__(
        self,
        sides: Mapping[str, int] = SIDES,
        smooth: bool = False,
        split: str = "exam",
    ) -> None:
        Square().require_installed()
        from composer.envs.cameras import HIDDEN, Camera

        self.simulator, self.split = _simulator(), split_number(split)
        model, self.data = self.simulator.sim.model._model, self.simulator.sim.data._data
        # As robosuite draws it: without collision shapes and markers.
        model.geom_group[model.geom_group == 0], model.site_group = HIDDEN, HIDDEN
        self.cameras = {name: Camera(model, side, smooth=smooth) for name, side in sides.items()}
        self.images: dict[str, np.ndarray] = {}
        self.needed: Collection[str] = sides
        """The cameras to render at the next step. The others repeat their last image."""
        self.action_space = spaces.Box(-1, 1, (7,), np.float32)
        self.observation_space = observation_space(sides, spaces.Box(-2, 2, (9,), np.float64))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        super().reset(seed=seed)
        # robosuite draws from NumPy's global generator, and its gripper outlasts a reset.
        outside = np.random.get_state()
        np.random.seed([int(self.np_random.integers(2**32)), self.split])
        self.simulator.robots[0].gripper.current_action = np.zeros(1)
        seen, self.steps = self.simulator.reset(), 0
        np.random.set_state(outside)
        return self._observation(seen, self.cameras), _info(False)

    def step(self, action: np.ndarray) -> tuple[dict[str, Any], float, bool, bool, dict[str, Any]]:
        """The gripper closes at +1."""
        seen, *_ = self.simulator.step(checked_action(action, 7))
        self.steps, success = self.steps + 1, bool(self.simulator._check_success())
        observation = self._observation(seen, self.needed)
        return observation, float(success), success, self.steps >= STEPS, _info(success)

    def frame(self, simulator_state: np.ndarray, action: np.ndarray) -> Frame:
        """What the robot sensed in a recorded state."""
        self.simulator.sim.set_state_from_flattened(simulator_state)
        self.simulator.sim.forward()
        seen = self._observation(self.simulator._get_observations(force_update=True), self.cameras)
        return Frame(images=seen["images"], state=seen["state"], action=action)

    def segmentation(self) -> dict[str, np.ndarray]:
        """Each object's mask. For measuring only."""
        return self.cameras["agentview"].masks(self.data, "agentview", BODIES)

    def close(self) -> None:
        for camera in self.cameras.values():
            camera.close()

    def _observation(self, seen: Mapping[str, Any], cameras: Collection[str]) -> dict[str, Any]:
        self.images = self.images | {c: self.cameras[c].image(self.data, c) for c in cameras}
        state = np.hstack([seen[name] for name in STATE])
        return {"images": self.images, "state": state, "instruction": ""}


def _simulator() -> Any:
    logging.getLogger("robosuite_logs").disabled = True  # It asks for a file of private macros.
    import robosuite

    return robosuite.make(
        TASK,
        robots="Panda",
        controller_configs=robosuite.load_controller_config(default_controller="OSC_POSE"),
        control_freq=Square.fps,
        has_offscreen_renderer=False,
        use_camera_obs=False,
        use_object_obs=False,
        ignore_done=True,
        hard_reset=False,
    )


@cache
def _drawer() -> SquareEnv:
    return SquareEnv()


def _info(success: bool) -> dict[str, Any]:
    facts = {"targets": ["nut", "peg"], "success": success, "measures": {}}
    return {"task": "square", "kind": "square"} | facts


def _task_of(origin: Mapping[str, Any]) -> str | None:
    return json.loads(origin.get("env_args", "{}")).get("env_name")

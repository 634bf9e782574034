"""calvin_env, stepped without rendering. A process can hold only one at a time."""

from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from composer.envs.calvin import REQUIREMENT
from composer.envs.calvin.rules import Task

CAMERAS = {"static": "static", "wrist": "gripper"}
"""Our name for each camera, and CALVIN's."""
RENDERER = "egl"
"""As for CALVIN's datasets. pybullet's other renderer looks different, and lowers scores."""

Info = dict[str, Any]


def checkout() -> Path:
    REQUIREMENT.require()
    import calvin_env

    return Path(calvin_env.__file__).parents[1]


def commit() -> str:
    import git

    return git.Repo(checkout(), search_parent_directories=True).head.object.hexsha


class Simulator:
    def __init__(self, scene: str = "D") -> None:
        """Built from calvin_env's own settings. A dataset's copy of them is never run."""
        folder = checkout() / "conf"
        from hydra.utils import instantiate

        settings = _settings(folder, scene)
        self.env = instantiate(settings.env, use_scene_info=True, use_egl=True)
        self.oracle = instantiate(settings.tasks)
        self.surfaces = {name: np.array(box) for name, box in settings.scene.surfaces.items()}
        self.cameras = {camera.name: camera for camera in self.env.cameras}
        self.env.cameras = []
        self.colours = [
            block.name.removeprefix("block_") for block in self.env.scene.movable_objects
        ]
        """In the order of `scene_obs`, which differs between scenes."""
        self.info: Info = self.env.get_info()
        for camera in CAMERAS:
            self.image(camera)  # The first two images lack their shadows.

    def reset(self, robot_obs: np.ndarray, scene_obs: np.ndarray) -> None:
        # calvin_env keeps the last gripper command, which would tie a chain to the one before it.
        self.env.robot.gripper_action = int(robot_obs[14])
        self.observed = self.env.reset(robot_obs=robot_obs.copy(), scene_obs=scene_obs.copy())
        self.info = self.env.get_info()

    def step(self, action: np.ndarray) -> None:
        """Gives calvin_env a copy, since one of its versions scales the array in place."""
        command = np.append(np.float64(action[:6]), 1 if action[6] > 0 else -1)
        self.observed, _, _, self.info = self.env.step(command)

    def has_done(self, task: Task, since: Info) -> bool:
        return bool(self.oracle.get_task_info_for_set(since, self.info, {task.name}))

    def image(self, camera: str) -> np.ndarray:
        # Left to itself, pybullet also draws masks, which takes a quarter of the time.
        return self._render(camera, self.env.p.ER_NO_SEGMENTATION_MASK)[0]

    def segmentation(self) -> dict[str, np.ndarray]:
        """Each block's mask in the static camera. For measuring only."""
        _, bodies = self._render("static", 0)
        blocks = self.info["scene_info"]["movable_objects"]
        return {f"{c} block": bodies == blocks[f"block_{c}"]["uid"] for c in self.colours}

    def _render(self, camera: str, flags: int) -> tuple[np.ndarray, np.ndarray]:
        """Through calvin_env's own camera, which takes no flags and discards the masks."""
        import pybullet

        draw, drawn = pybullet.getCameraImage, []

        def with_flags(**view: Any) -> Any:
            drawn.append(draw(**view, flags=flags))
            return drawn[0]

        with patch.object(pybullet, "getCameraImage", with_flags):
            image, _ = self.cameras[CAMERAS[camera]].render()
        return np.ascontiguousarray(image, np.uint8), np.asarray(drawn[0][4])

    def close(self) -> None:
        self.env.close()
        # Its destructor closes it again, and would then disconnect the next simulator.
        self.env.close = lambda: None


def _settings(folder: Path, scene: str) -> Any:
    from omegaconf import OmegaConf

    def read(name: str) -> Any:
        return OmegaConf.load(folder / f"{name}.yaml")

    robot: Any = OmegaConf.merge(read("robot/panda"), read("robot/panda_longer_finger"))
    del robot["defaults"]
    return OmegaConf.create(
        {
            "data_path": "data",
            "use_vr": False,
            "env": read("env/play_table_env"),
            "scene": read(f"scene/calvin_scene_{scene}"),
            "robot": robot,
            "cameras": {name: read(f"cameras/cameras/{name}") for name in CAMERAS.values()},
            "tasks": read("tasks/new_playtable_tasks"),
        }
    )

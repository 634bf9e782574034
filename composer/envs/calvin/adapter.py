"""Runs one of our policies in CALVIN's own evaluation script."""

from pathlib import Path
from typing import Any

import numpy as np

import composer
from composer.envs.calvin.chains import ROBOT
from composer.envs.calvin.simulator import CAMERAS


class CalvinModel:
    """Has the two methods of calvin_agent's `CalvinBaseModel`. It never reads `scene_obs`."""

    def __init__(self, run: str | Path, seed: int = 0, **options: Any) -> None:
        """`options` are those of `composer.load`."""
        self.agent, self.seed = composer.load(run, **options), seed
        self.reset()

    def reset(self) -> None:
        """Called before every task. The task before may have ended in the middle of a chunk."""
        self.agent.reset(self.seed)
        self.is_new = True

    def step(self, obs: dict[str, Any], goal: str) -> np.ndarray:
        images = {
            camera: np.asarray(obs["rgb_obs"][f"rgb_{CAMERAS[camera]}"], np.uint8)
            for camera in self.agent.policy.spec.cameras
        }
        state = np.array(obs["robot_obs"])
        if self.is_new and np.allclose(state[6:14], ROBOT[6:14], atol=1e-3):
            # A chain begins, and calvin_env still reports the last one's gripper command.
            state[14] = ROBOT[14]
        self.is_new = False
        step = self.agent.act({"images": images, "state": state, "instruction": goal})
        # A copy, since one version of calvin_env scales it in place.
        return step.action.astype(np.float64)

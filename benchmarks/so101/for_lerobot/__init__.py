"""The benchmark as `lerobot-eval` takes it. It runs in LeRobot's environment."""

from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
from lerobot.envs import EnvConfig

from benchmarks.so101 import FPS
from benchmarks.so101.env import SO101Env
from benchmarks.so101.simulator import MOST_STEPS


class LeRobotEnv(gymnasium.Env):
    render_mode, _max_episode_steps = "rgb_array", MOST_STEPS

    def __init__(self) -> None:
        self.metadata = {"render_modes": [self.render_mode], "render_fps": FPS}
        self.inner, self.task_description = SO101Env(), ""
        own = self.inner.observation_space
        self.observation_space = gymnasium.spaces.Dict(pixels=own["images"], agent_pos=own["state"])
        self.action_space = self.inner.action_space

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        super().reset(seed=seed)
        seen, _ = self.inner.reset(seed=seed)
        return self._translated(seen), {"is_success": False}

    def step(self, action: np.ndarray) -> tuple[dict, float, bool, bool, dict]:
        seen, reward, terminated, truncated, info = self.inner.step(action)
        outcome = {"is_success": info["success"]}
        return self._translated(seen), reward, terminated, truncated, outcome

    def render(self) -> np.ndarray:
        return self.images["scene"]

    def close(self) -> None:
        self.inner.close()

    def _translated(self, seen: dict[str, Any]) -> dict[str, Any]:
        self.images, self.task_description = seen["images"], seen["instruction"]
        return {"pixels": self.images, "agent_pos": seen["state"]}


@EnvConfig.register_subclass("so101")
@dataclass
class SO101Config(EnvConfig):
    task: str = "LeRobot-v0"
    package_name = "so101"


# LeRobot reads the instruction from the outermost object, so no wrapper may hide it.
gymnasium.register(SO101Config().gym_id, LeRobotEnv, order_enforce=False)

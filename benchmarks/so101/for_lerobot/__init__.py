"""The benchmark as `lerobot-eval` takes it. It runs in LeRobot's environment."""

from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from lerobot.envs import EnvConfig
from PIL import Image

from benchmarks.so101 import FPS
from benchmarks.so101.cameras import CAMERAS, HEIGHT, WIDTH
from benchmarks.so101.env import SO101Env
from benchmarks.so101.simulator import MOST_STEPS


class LeRobotEnv(gymnasium.Env):
    render_mode, _max_episode_steps = "rgb_array", MOST_STEPS

    def __init__(self, thing: str | None, shrink: int, draw_every: int) -> None:
        self.metadata = {"render_modes": [self.render_mode], "render_fps": FPS}
        self.inner, self.task_description = SO101Env(task=thing), ""
        self.shrink, self.draw_every = shrink, draw_every
        own = self.inner.observation_space
        image = spaces.Box(0, 255, (HEIGHT // shrink, WIDTH // shrink, 3), np.uint8)
        pixels = spaces.Dict(dict.fromkeys(CAMERAS, image))
        self.observation_space = spaces.Dict(pixels=pixels, agent_pos=own["state"])
        self.action_space = self.inner.action_space

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        super().reset(seed=seed)
        seen, _ = self.inner.reset(seed=seed)
        self.steps = 0
        return self._translated(seen), {"is_success": False}

    def step(self, action: np.ndarray) -> tuple[dict, float, bool, bool, dict]:
        self.steps += 1
        self.inner.needed = () if self.steps % self.draw_every else CAMERAS
        seen, reward, terminated, truncated, info = self.inner.step(action)
        outcome = {"is_success": info["success"]}
        return self._translated(seen), reward, terminated, truncated, outcome

    def render(self) -> np.ndarray:
        return self.images["scene"]

    def close(self) -> None:
        self.inner.close()

    def _translated(self, seen: dict[str, Any]) -> dict[str, Any]:
        self.task_description = seen["instruction"]
        self.images = {
            camera: np.array(Image.fromarray(image).reduce(self.shrink))
            for camera, image in seen["images"].items()
        }
        return {"pixels": self.images, "agent_pos": seen["state"]}


@EnvConfig.register_subclass("so101")
@dataclass
class SO101Config(EnvConfig):
    task: str = "LeRobot-v0"
    thing: str | None = None
    """The only task. By default the three take turns."""
    shrink: int = 1
    """Images are this many times smaller."""
    draw_every: int = 1
    """Saves time for a policy that looks only once in so many steps."""
    package_name = "so101"

    @property
    def gym_kwargs(self) -> dict[str, Any]:
        return {"thing": self.thing, "shrink": self.shrink, "draw_every": self.draw_every}


# LeRobot reads the instruction from the outermost object, so no wrapper may hide it.
gymnasium.register(SO101Config().gym_id, LeRobotEnv, order_enforce=False)

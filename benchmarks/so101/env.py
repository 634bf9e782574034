"""The benchmark as a Gymnasium environment, in the units of LeRobot's `so101_follower`."""

from collections.abc import Collection
from string import ascii_lowercase
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from benchmarks.so101 import FPS
from benchmarks.so101.arm import JOINTS
from benchmarks.so101.cameras import CAMERAS, HEIGHT, WIDTH, Cameras
from benchmarks.so101.simulator import MOST_STEPS, Simulator
from benchmarks.so101.things import WORDINGS
from composer.envs import WORDINGS_OF


class SO101Env(gymnasium.Env):
    def __init__(
        self,
        model: str | None = None,
        task: str | None = None,
        bumped: bool = False,
        new_thing: bool = False,
        split: str = "exam",
        every_frame: bool = False,
    ) -> None:
        self.metadata = {"render_fps": FPS, "renders_slowly": not every_frame, "has_masks": True}
        self.simulator = Simulator(model, task, new_thing, split)
        self.cameras = Cameras(self.simulator.model, self.simulator.data)
        self.bumped, self.wordings = bumped, WORDINGS[WORDINGS_OF[split]]
        self.needed: Collection[str] = CAMERAS
        """The cameras that `step` renders. The others repeat their last image."""
        self.action_space = spaces.Box(*self.simulator.limits)
        image = spaces.Box(0, 255, (HEIGHT, WIDTH, 3), np.uint8)
        self.observation_space = spaces.Dict(
            images=spaces.Dict(dict.fromkeys(CAMERAS, image)),
            state=spaces.Box(-180, 180, (len(JOINTS),)),
            instruction=spaces.Text(80, charset=ascii_lowercase + " "),
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        super().reset(seed=seed)
        rng = self.simulator.reset(int(self.np_random.integers(2**63)) if seed is None else seed)
        self.instruction = rng.choice(self.wordings).format(self.simulator.task)
        self.cameras.reset(rng, bumped=self.bumped)
        self._images: dict[str, np.ndarray] = {}
        return self._observe(CAMERAS)

    def step(self, action: np.ndarray) -> tuple[dict[str, Any], float, bool, bool, dict[str, Any]]:
        if np.shape(action) != (len(JOINTS),) or not np.isfinite(action).all():
            raise ValueError(f"An action is {len(JOINTS)} finite joint targets, not {action}.")
        self.simulator.step(np.array(action))
        observation, info = self._observe(self.needed)
        is_late = self.simulator.steps >= MOST_STEPS
        return observation, float(info["success"]), info["success"], is_late, info

    def segmentation(self, camera: str = "scene") -> dict[str, np.ndarray]:
        """A mask for each thing and for the arm. It is for measuring, and never for a policy."""
        bodies = {name: name for name in self.simulator.things} | {"arm": "base"}
        return self.cameras.masks(self.simulator.data, camera, bodies)

    def close(self) -> None:
        self.cameras.close()

    def _observe(self, cameras: Collection[str]) -> tuple[dict[str, Any], dict[str, Any]]:
        simulator, task = self.simulator, self.simulator.task
        self._images = self._images | {c: self.cameras.picture(c, simulator.steps) for c in cameras}
        observation = {
            "images": self._images,
            "state": simulator.joints,
            "instruction": self.instruction,
        }
        return observation, {
            "task": task,
            "kind": task,
            "targets": [task, "bowl"],
            "success": simulator.success,
            "measures": {
                "lifted": float(task in simulator.lifted),
                "lifted_another": float(bool(simulator.lifted - {task})),
            },
        }

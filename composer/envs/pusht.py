"""`composer/PushT-v0`: gym-pusht with its own physics, time limit and success rule."""

from collections.abc import Collection
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from composer.data.dataset import Dataset
from composer.data.replay_buffer import ReplayBuffer
from composer.envs import split_number
from composer.envs.base import Environment, Requirement
from composer.envs.conventions import observation_space
from composer.system.installation import pip_install

SIDE, TABLE, PUSHER_RADIUS = 96, 512, 15
SPLITS_APART = 2**60


class PushT(Environment):
    id = "composer/PushT-v0"
    entry_point = "composer.envs.pusht:PushTEnv"
    description = "Push-T demonstrations"
    requirement = Requirement("gym_pusht", pip_install("pusht"))
    libraries = ("gym-pusht", "pymunk")
    has_masks = True
    at_once = 32
    fps, state_names, action_names = 10, ("x", "y"), ("target_x", "target_y")

    def adopt(self, dataset: Dataset) -> None:
        """Recognises Push-T's replay buffers by their contents, since they do not name a task."""
        if not isinstance(dataset, ReplayBuffer):
            return
        if (dataset.state.shape[1:], dataset.action.shape[1:]) != ((5,), (2,)):
            return
        images = {name: array.shape[1:] for name, array in dataset.cameras.items()}
        has_its_images = images == {"img": (SIDE, SIDE, 3)}
        is_in_pixels = np.median(dataset.state[:, :4]) > PUSHER_RADIUS
        if {"keypoint", "n_contacts"} <= dataset.array_names or (has_its_images and is_in_pixels):
            # The other three columns are the block's pose, which no robot would know.
            dataset.state = dataset.state[:, :2]
            self.label(dataset)
            if has_its_images:
                dataset.simulator, dataset.description = self.id, self.description


class PushTEnv(gymnasium.Env):
    """In the test split, a seed gives the same start as in gym-pusht. Other splits have others."""

    def __init__(self, split: str = "exam") -> None:
        PushT().require_installed()
        self.first_seed = SPLITS_APART * (split_number("exam") - split_number(split))
        self.inner = gymnasium.make("gym_pusht:gym_pusht/PushT-v0", obs_type="state")
        self.needed: Collection[str] = ("img",)
        """The cameras to draw at the next step. The others repeat their last image."""
        self.action_space = self.inner.action_space
        state = spaces.Box(0, TABLE, (2,), np.float64)
        self.observation_space = observation_space({"img": SIDE}, state)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        super().reset(seed=seed)
        self.best_reward, self.needed = 0.0, ("img",)
        start = None if seed is None else self.first_seed + seed
        return self._converted(*self.inner.reset(seed=start, options=options))

    def step(self, action: np.ndarray) -> tuple[dict[str, Any], float, bool, bool, dict[str, Any]]:
        seen, reward, success, timeout, facts = self.inner.step(np.clip(action, 0, TABLE))
        self.best_reward = max(self.best_reward, float(reward))
        observation, info = self._converted(seen, facts)
        return observation, float(reward), bool(success), timeout, info

    def segmentation(self) -> dict[str, np.ndarray]:
        """Each object's mask, from its true shape. For measuring only."""
        import shapely
        from gym_pusht.envs.pusht import pymunk_to_shapely

        simulator: Any = self.inner.unwrapped
        x, y = np.meshgrid(*2 * [(np.arange(SIDE) + 0.5) * TABLE / SIDE])
        parts = pymunk_to_shapely(simulator.block, simulator.block.shapes).geoms
        return {
            "block": np.any([shapely.contains_xy(part, x, y) for part in parts], 0),
            "pusher": np.hypot(x - simulator.agent.position.x, y - simulator.agent.position.y)
            < PUSHER_RADIUS,
        }

    def close(self) -> None:
        self.inner.close()

    def _image(self) -> np.ndarray:
        """gym-pusht's own pixels, without the two full-size copies that it makes on the way."""
        import cv2

        simulator: Any = self.inner.unwrapped
        screen = simulator._draw()
        pixels = np.frombuffer(screen.get_buffer(), np.uint8).reshape(TABLE, TABLE, -1)
        colours = [shift // 8 for shift in screen.get_shifts()[:3]]
        return cv2.resize(pixels, (SIDE, SIDE)).take(colours, -1)

    def _converted(
        self, state: np.ndarray, facts: dict[str, Any]
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        if self.needed:
            self._images = {"img": self._image()}
        observation = {"images": dict(self._images), "state": state[:2]}
        return observation | {"instruction": ""}, {
            "task": "push",
            "kind": "push",
            "targets": ["block"],
            "success": bool(facts["is_success"]),
            "measures": {"best_reward": self.best_reward},
        }

"""`composer/Obstacle-v0`: a point rises at a steady pace, and the action is its next x."""

from itertools import product
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from composer.envs import split_number
from composer.envs.conventions import checked_action, observation_space, start_for
from composer.system.errors import InputError

STEPS = 40
HEIGHTS = np.linspace(0.1, 1.9, STEPS + 1)
OBSTACLE_HEIGHT, MOST_OFFSET, CLEARANCE = 1.0, 0.3, 0.27
FINISH = 0.15
"""How far from the centre line the point may end."""
TEST_STARTS = list(product((-0.02, 0.0, 0.02), np.linspace(-MOST_OFFSET, MOST_OFFSET, 25).round(3)))
"""Each start's x, and the obstacle's."""
SIDE, POINT_RADIUS = 32, 0.08
COLOURS = {"obstacle": (213, 94, 0), "point": (0, 114, 178)}


class ObstacleEnv(gymnasium.Env):
    """In the test split, seeds below 1,000,000 cycle through 75 fixed starts. Others draw one."""

    def __init__(self, split: str = "exam", offset: float | None = None) -> None:
        """`offset` keeps the obstacle at this x."""
        if offset is not None and not abs(offset) <= MOST_OFFSET:
            raise InputError(f"The obstacle's offset is at most {MOST_OFFSET}, not {offset}.")
        self.split, self.fixed_offset = split_number(split), offset
        self.action_space = spaces.Box(-1, 1, (1,), np.float32)
        state = spaces.Box(np.array([-1, 0]), np.array([1, 2]), dtype=np.float64)
        self.observation_space = observation_space({"img": SIDE}, state)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        super().reset(seed=seed)
        start = start_for(self.np_random, seed, self.split)
        if isinstance(start, np.random.Generator):
            x, offset = start.uniform(TEST_STARTS[0], TEST_STARTS[-1])
        else:
            x, offset = TEST_STARTS[start % len(TEST_STARTS)]
        self.offset = float(offset if self.fixed_offset is None else self.fixed_offset)
        self.path, self.has_hit = [np.array([x, HEIGHTS[0]])], False
        return self._observe()

    def step(self, action: np.ndarray) -> tuple[dict[str, Any], float, bool, bool, dict[str, Any]]:
        action = checked_action(action, 1)
        start, end = self.path[-1], np.array([action[0].clip(-1, 1), HEIGHTS[len(self.path)]])
        self.path.append(end)
        # The whole move counts, so that the point cannot jump across the obstacle.
        move, towards = end - start, self._centre - start
        nearest = np.clip(towards @ move / (move @ move), 0, 1) * move
        self.has_hit |= bool(np.linalg.norm(towards - nearest) < CLEARANCE)
        observation, info = self._observe()
        return observation, float(info["success"]), len(self.path) > STEPS, False, info

    def segmentation(self) -> dict[str, np.ndarray]:
        return {name: cover > 0.5 for name, cover in self._covers().items()}

    @property
    def _centre(self) -> np.ndarray:
        return np.array([self.offset, OBSTACLE_HEIGHT])

    def _covers(self) -> dict[str, np.ndarray]:
        """The share of each pixel that a thing covers. The view is 2 wide and 2 high."""
        across = (np.arange(SIDE) + 0.5) * 2 / SIDE
        pixels = np.stack(np.meshgrid(across - 1, 2 - across), -1)
        discs = {"obstacle": (self._centre, CLEARANCE), "point": (self.path[-1], POINT_RADIUS)}
        return {
            name: (0.5 + (radius - np.linalg.norm(pixels - centre, axis=-1)) * SIDE / 2).clip(0, 1)
            for name, (centre, radius) in discs.items()
        }

    def _observe(self) -> tuple[dict[str, Any], dict[str, Any]]:
        image = np.full((SIDE, SIDE, 3), 255.0)
        for name, cover in self._covers().items():
            image += cover[..., None] * (COLOURS[name] - image)
        here, is_over = self.path[-1], len(self.path) > STEPS
        measures = {"offset": self.offset}
        if is_over:
            measures["went_left"] = float(self.path[STEPS // 2][0] < self.offset)
        observation = {"images": {"img": image.round().astype(np.uint8)}, "state": here.copy()}
        return observation | {"instruction": ""}, {
            "task": "pass",
            "kind": "pass",
            "targets": ["obstacle"],
            "success": bool(is_over and not self.has_hit and abs(here[0]) <= FINISH),
            "measures": measures,
        }

"""An environment in which a blue point must reach a red goal: `data.record=reach`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import gymnasium
import numpy as np
from gymnasium import spaces
from pydantic import Field

from composer.data.dataset import Frame
from composer.data.replay_buffer import write_replay_buffer
from composer.envs import split_number
from composer.envs.base import RecordableEnvironment
from composer.envs.conventions import observation_space
from composer.recipe.section import Section
from composer.system.atomic import building

SIDE, STEPS, SPEED, RADIUS = 32, 30, 0.1, 0.15
COLOURS = {"goal": (220, 30, 30), "point": (30, 30, 220)}


class ReachEnv(gymnasium.Env):
    """The simulator. Positions run from -1 to 1, and an action is a velocity."""

    def __init__(self, split: str = "exam", tolerance: float = 0.1) -> None:
        self.split, self.tolerance = split_number(split), tolerance
        self.action_space = spaces.Box(-1, 1, (2,))
        self.observation_space = observation_space({"top": SIDE}, spaces.Box(-1, 1, (2,)))

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        super().reset(seed=seed)
        # The split is mixed in, so that no test episode starts like a demonstration.
        rng = np.random.default_rng([self.np_random.integers(2**63), self.split])
        self.point, self.goal = rng.uniform(-0.8, 0.8, (2, 2)).astype(np.float32)
        self.steps = 0
        return self._observe()

    def step(self, action: np.ndarray) -> tuple[dict, float, bool, bool, dict]:
        self.point = (self.point + SPEED * action.clip(-1, 1)).clip(-1, 1).astype(np.float32)
        self.steps += 1
        observation, info = self._observe()
        return observation, float(info["success"]), info["success"], self.steps >= STEPS, info

    def segmentation(self) -> dict[str, np.ndarray]:
        """Optional: each object's true mask. Evaluation scores the slots against these."""
        pixels = np.stack(np.meshgrid(*[np.linspace(-1, 1, SIDE)] * 2), -1)
        centres = {"goal": self.goal, "point": self.point}
        return {name: np.linalg.norm(pixels - at, axis=-1) < RADIUS for name, at in centres.items()}

    def _observe(self) -> tuple[dict, dict]:
        image = np.full((SIDE, SIDE, 3), 255, np.uint8)
        for name, mask in self.segmentation().items():
            image[mask] = COLOURS[name]
        distance = float(np.linalg.norm(self.goal - self.point))
        observation = {"images": {"top": image}, "state": self.point.copy(), "instruction": ""}
        return observation, {
            "task": "reach",
            "kind": "reach",
            "targets": ["goal"],
            "success": distance < self.tolerance,
            "measures": {"distance": distance},
        }


class ReachOptions(Section):
    tolerance: Annotated[float, Field(gt=0)] = 0.1
    """An episode succeeds when the point is this near the goal."""


class Reach(RecordableEnvironment):
    """Tells the commands how to make the simulator, and how to record demonstrations in it."""

    id = "example/Reach-v0"
    entry_point = "reach_environment:ReachEnv"
    description = "scripted reaching"
    options = ReachOptions
    has_masks = True
    recipe, cameras, state, action = "obstacle", ("top",), 2, 2

    def record(
        self, out: Path, episodes: int, seed: int, cameras: Sequence[str], **options: Any
    ) -> None:
        env = ReachEnv("train")
        starts = np.random.default_rng(seed).integers(2**63, size=episodes).tolist()
        demonstrations = [demonstrate(env, start) for start in starts]
        with building(out) as folder:  # An interrupted recording leaves nothing behind.
            write_replay_buffer(folder, demonstrations, origin={"environment": self.id})


def demonstrate(env: ReachEnv, seed: int) -> list[Frame]:
    (observation, _), frames, is_done = env.reset(seed=seed), [], False
    while not is_done:
        action = ((env.goal - env.point) / SPEED).clip(-1, 1)
        frames.append(Frame(images=observation["images"], state=env.point, action=action))
        observation, _, is_done, _, _ = env.step(action)
    return frames

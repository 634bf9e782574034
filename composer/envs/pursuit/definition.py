"""Pursuit's options, and the recorder of the random play from which its slots are learned."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from composer.data.dataset import Frame
from composer.data.replay_buffer import write_replay_buffer
from composer.envs.base import RecordableEnvironment
from composer.envs.pursuit.env import DISTRACTORS, PursuitEnv
from composer.recipe.section import Section
from composer.system.atomic import building
from composer.system.console import track


class PursuitOptions(Section):
    distractors: Annotated[int, Field(ge=0, le=len(DISTRACTORS))] = 3
    """How many distractors move about."""
    speed: Annotated[float, Field(ge=0, le=2)] = 0.4
    """The target's speed, as a share of the agent's."""


class Pursuit(RecordableEnvironment):
    id = "composer/Pursuit-v0"
    entry_point = "composer.envs.pursuit.env:PursuitEnv"
    description = "random play in the built-in pursuit"
    options = PursuitOptions
    has_masks = True
    at_once = 32
    recipe, cameras, state, action = "pursuit", ("img",), 2, 2
    state_names, action_names = ("x", "y"), ("speed_x", "speed_y")

    def record(
        self, out: Path, episodes: int, seed: int, cameras: Sequence[str], **options: Any
    ) -> None:
        env, numbers = PursuitEnv("train"), track(range(episodes), "Playing at random", episodes)
        played = [_at_random(env, np.random.default_rng([seed, number])) for number in numbers]
        with building(out) as folder:
            write_replay_buffer(folder, played, {"environment": self.id, "seed": seed})


def _at_random(env: PursuitEnv, rng: np.random.Generator) -> list[Frame]:
    seen, _ = env.reset(seed=int(rng.integers(2**63)))
    frames, is_over = [], False
    while not is_over:
        action = rng.uniform(-1, 1, 2)
        frames.append(Frame(images=seen["images"], state=seen["state"], action=action))
        seen, _, terminated, truncated, _ = env.step(action)
        is_over = terminated or truncated
    return frames

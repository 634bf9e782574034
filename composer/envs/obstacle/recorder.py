"""Demonstrations that pass the obstacle on either side, more often on the nearer one."""

from pathlib import Path

import numpy as np
from scipy.special import expit

from composer.data.dataset import Frame
from composer.data.replay_buffer import write_replay_buffer
from composer.envs.obstacle.env import HEIGHTS, ObstacleEnv
from composer.system.atomic import building
from composer.system.console import track

SWERVE, SWERVE_NOISE = 0.55, 0.05
"""How far beside the obstacle's centre a demonstration passes."""
OUT_AT, BACK_AT, TURN_LENGTH, TIMING_NOISE = 0.55, 1.3, 0.3, 0.02
"""The heights at which the two turns begin, and how much height a turn takes."""


def record(simulator: str, out: Path, episodes: int, seed: int) -> None:
    env = ObstacleEnv("train")
    demonstrations = [
        demonstrate(env, np.random.default_rng([seed, index]))
        for index in track(range(episodes), "Recording demonstrations", episodes)
    ]
    with building(out) as folder:
        write_replay_buffer(folder, demonstrations, {"environment": simulator, "seed": seed})


def demonstrate(env: ObstacleEnv, rng: np.random.Generator) -> list[Frame]:
    """Tries again until it succeeds."""
    success = False
    while not success:
        observation, _ = env.reset(seed=int(rng.integers(2**63)))
        side = -1 if rng.random() < expit(4 * env.offset) else 1
        beside = env.offset + side * SWERVE + rng.normal(0, SWERVE_NOISE)
        out, back = (_turn(rng.normal(start, TIMING_NOISE)) for start in (OUT_AT, BACK_AT))
        frames = []
        for x in (observation["state"][0] * (1 - out) + beside * out) * (1 - back):
            action = np.array([x])
            frames.append(
                Frame(images=observation["images"], state=observation["state"], action=action)
            )
            observation, *_, info = env.step(action)
        success = info["success"]
    return frames


def _turn(start: float) -> np.ndarray:
    """Rises smoothly from 0 to 1."""
    return (1 - np.cos(np.pi * ((HEIGHTS[1:] - start) / TURN_LENGTH).clip(0, 1))) / 2

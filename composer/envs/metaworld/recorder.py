"""Records Meta-World's own experts, in robomimic's layout with one file for each task."""

from functools import cache, partial
from pathlib import Path

import numpy as np

from composer.data.dataset import Frame
from composer.data.hdf5_writer import Demonstration, write_demonstrations
from composer.envs.metaworld.env import MetaWorldEnv, wordings
from composer.system.atomic import building
from composer.system.processes import in_processes

MOST_STEPS = 200
KNOCK, KNOCK_STEPS = np.array([0.25, 0.25, 0.25, 0]), 4
"""Knocks move the hand off course but are not recorded as actions: they teach recovery."""


def record(simulator: str, out: Path, episodes: int, seed: int) -> None:
    """The ten tasks share the episodes evenly. Only successes are kept."""
    tasks = range(min(episodes, len(wordings())))
    with building(out) as folder:
        job = partial(_record_task, simulator, folder, episodes, seed)
        list(in_processes(job, tasks, "Recording tasks"))


@cache
def _environment() -> MetaWorldEnv:
    return MetaWorldEnv("train")


def _record_task(simulator: str, folder: Path, episodes: int, seed: int, number: int) -> None:
    env, task = _environment(), list(wordings())[number]

    def demonstration(episode: int) -> Demonstration:
        rng = np.random.default_rng([seed, episode])
        while not (frames := _demonstrate(env, task, rng)):
            pass
        return env.instruction, frames

    own = map(demonstration, range(number, episodes, len(wordings())))
    write_demonstrations(folder / f"{task}.hdf5", {"environment": simulator}, own)


def _demonstrate(env: MetaWorldEnv, task: str, rng: np.random.Generator) -> list[Frame]:
    """One demonstration. It is empty if the expert fails."""
    observation, _ = env.reset(seed=int(rng.integers(2**63)), options={"task": task})
    frames = []
    for knock in np.repeat(KNOCK * rng.normal(size=(MOST_STEPS // KNOCK_STEPS, 4)), KNOCK_STEPS, 0):
        action = env.expert_action()
        frames.append(
            Frame(images=observation["images"], state=observation["state"], action=action)
        )
        observation, _, success, _, _ = env.step(action + knock)
        if success:
            return frames
    return []

"""Records Meta-World's own experts, in robomimic's layout with one file for each task."""

from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from composer.data.dataset import Frame
from composer.data.hdf5_writer import Demonstration, write_demonstrations
from composer.envs.metaworld.env import MetaWorldEnv
from composer.system.atomic import building
from composer.system.processes import in_processes

MOST_STEPS = 300
KNOCK, KNOCK_STEPS = np.array([0.25, 0.25, 0.25, 0]), 4
"""Knocks move the hand off course but are not recorded as actions: they teach recovery."""


def record(
    simulator: str, tasks: list[str], out: Path, episodes: int, seed: int, action_repeat: int
) -> None:
    """The tasks share the episodes evenly. Only successes are kept."""
    shares = [(task, range(n, episodes, len(tasks))) for n, task in enumerate(tasks[:episodes])]
    with building(out) as folder:
        job = partial(_record_task, gymnasium.spec(simulator), folder, seed, action_repeat)
        list(in_processes(job, shares, "Recording tasks"))


def _record_task(
    simulator: Any, folder: Path, seed: int, action_repeat: int, share: tuple[str, range]
) -> None:
    (task, episodes), made = share, gymnasium.make(simulator, split="train")
    env: Any = made.unwrapped

    def demonstration(episode: int) -> Demonstration:
        rng = np.random.default_rng([seed, episode])
        while not (frames := _demonstrate(env, task, action_repeat, rng)):
            pass
        return env.instruction, frames

    with made:
        origin = {"environment": simulator.id, "hold": action_repeat}
        write_demonstrations(folder / f"{task}.hdf5", origin, map(demonstration, episodes))


def _demonstrate(
    env: MetaWorldEnv, task: str, action_repeat: int, rng: np.random.Generator
) -> list[Frame]:
    """One demonstration. It is empty if the expert fails.

    The expert acts at every step. A frame holds the mean of its next `action_repeat` actions,
    which moves the hand as far as they did.
    """
    seen, _ = env.reset(seed=int(rng.integers(2**63)), options={"task": task})
    knocks = np.repeat(KNOCK * rng.normal(size=(MOST_STEPS // KNOCK_STEPS, 4)), KNOCK_STEPS, 0)
    frames = []
    for during in knocks.reshape(-1, action_repeat, 4):
        images, state, actions, has_succeeded = seen["images"], seen["state"], [], False
        for knock in during:
            actions.append(env.expert_action())
            env.needed = env.views if len(actions) == action_repeat else ()
            seen, _, success, _, _ = env.step(actions[-1] + knock)
            has_succeeded |= success
        frames.append(Frame(images=images, state=state, action=np.mean(actions, 0)))
        if has_succeeded:
            return frames
    return []

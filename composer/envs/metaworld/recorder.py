"""Records Meta-World's own experts, in robomimic's layout with one file for each task."""

import json
from functools import cache, partial
from pathlib import Path

import h5py
import numpy as np

from composer.data.dataset import Frame
from composer.envs.metaworld.env import SIDES, MetaWorldEnv, wordings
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
    with h5py.File(folder / f"{task}.hdf5", "w") as file:
        file.create_group("data").attrs["environment"] = simulator
        for index, episode in enumerate(range(number, episodes, len(wordings()))):
            rng = np.random.default_rng([seed, episode])
            while not (frames := _demonstrate(env, task, rng)):
                pass
            demo = file.create_group(f"data/demo_{index}")
            demo.attrs.update(
                num_samples=len(frames), ep_meta=json.dumps({"lang": env.instruction})
            )
            demo["actions"] = [frame["action"] for frame in frames]
            demo["obs/state"] = [frame["state"] for frame in frames]
            for camera in SIDES:
                images = np.stack([frame["images"][camera] for frame in frames])
                chunk = (1, *images.shape[1:])
                demo.create_dataset(
                    f"obs/{camera}_image", data=images, chunks=chunk, compression="lzf"
                )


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

"""Records the expert through random chains. Each task that it does is one annotated window."""

import os
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from itertools import count
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from composer.console import track
from composer.data.calvin import CAMERA_SIDES
from composer.data.calvin_writer import write_frame, write_index
from composer.data.dataset import Frame, Span
from composer.envs.calvin.chains import LENGTH
from composer.envs.calvin.expert import Expert
from composer.envs.calvin.practice import random_chain, random_start
from composer.envs.calvin.rules import TASKS, Task
from composer.envs.calvin.sentences import own_wordings
from composer.envs.calvin.simulator import Simulator
from composer.envs.catalogue import CALVIN, require_installed
from composer.folders import building

MOST_STEPS = 200
"""For one task. Each window owns this many frame ids, so that no process waits for another."""
KNOCK_RATE = 0.15
KNOCK_SIZE = np.array([0.4, 0.4, 0.25, 0.3, 0.3, 0.3, 0])
"""Knocks move the hand off course but are not recorded as actions: they teach recovery."""

Moments = list[tuple[Frame, np.ndarray]]
"""Each frame with its `scene_obs`."""


def record(out: Path, episodes: int, seed: int, scenes: str = "D") -> None:
    """The scenes share the chains evenly, and every 34 chains hold each task at least once."""
    require_installed(CALVIN)
    chains = range(-(-episodes // LENGTH))
    windows: list[tuple[Span, str]] = []
    scene_info = {}
    with building(out) as folder:
        (split := folder / "training").mkdir()
        for scene, share in zip(scenes, np.array_split(chains, len(scenes)), strict=True):
            if not (numbers := share.tolist()):
                continue
            # New processes for each scene, since one can hold only one simulator.
            workers = min(os.cpu_count() or 1, 16, len(numbers))
            with ProcessPoolExecutor(workers, get_context("spawn")) as pool:
                jobs = pool.map(partial(_record_chain, split, scene, seed, episodes), numbers)
                found = [
                    w for job in track(jobs, f"Recording scene {scene}", len(numbers)) for w in job
                ]
            scene_info[f"calvin_scene_{scene}"] = [found[0][0].ids[0], found[-1][0].ids[-1]]
            windows += found
        spans, tasks = zip(*windows, strict=True)
        write_index(split, spans, tasks, {"environment": CALVIN, "seed": seed})
        np.save(split / "scene_info.npy", np.array(scene_info))


@cache
def _simulator(scene: str) -> Simulator:
    return Simulator(scene)


def _record_chain(
    split: Path, scene: str, seed: int, episodes: int, number: int
) -> list[tuple[Span, str]]:
    rng, first = np.random.default_rng([seed, number]), number * LENGTH
    played = play_chain(_simulator(scene), TASKS[number % len(TASKS)], rng, episodes - first)
    windows = []
    for window, (task, moments) in enumerate(played, start=first):
        for frame_id, (frame, scene_obs) in zip(count(window * MOST_STEPS), moments):
            write_frame(split, frame_id, frame, scene_obs=scene_obs)
        ids = range(window * MOST_STEPS, window * MOST_STEPS + len(moments))
        windows.append((Span(ids, str(rng.choice(own_wordings(task, "train")))), task.name))
    return windows


def play_chain(
    simulator: Simulator, including: Task, rng: np.random.Generator, most: int = LENGTH
) -> list[tuple[Task, Moments]]:
    """Tries new chains until the expert gets through one, or through its first `most` tasks."""
    while True:
        chain, played = random_chain(rng, including), []
        random_start(simulator, chain.start, rng)
        for task in chain.tasks[:most]:
            if not (moments := demonstrate(simulator, task, rng)):
                break
            played.append((task, moments))
        else:
            return played


def demonstrate(simulator: Simulator, task: Task, rng: np.random.Generator) -> Moments:
    """Empty if the expert fails."""
    expert, since, moments = Expert(simulator, task), simulator.info, []
    for _ in range(MOST_STEPS):
        images = {camera: simulator.image(camera) for camera in CAMERA_SIDES}
        frame = Frame(images=images, state=simulator.observed["robot_obs"], action=expert.act())
        moments.append((frame, simulator.observed["scene_obs"]))
        knock = rng.normal(size=7) * KNOCK_SIZE * (rng.random() < KNOCK_RATE)
        simulator.step(frame["action"] + knock)
        if simulator.has_done(task, since):
            return moments
    return []

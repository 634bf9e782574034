"""Records the expert through random chains. Each task that it does is one annotated window."""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import count, islice
from pathlib import Path

import numpy as np

from composer.data.calvin_writer import write_frame, write_index
from composer.data.dataset import Frame, Span
from composer.envs.calvin import CAMERA_SIDES
from composer.envs.calvin.chains import LENGTH
from composer.envs.calvin.expert import Expert
from composer.envs.calvin.practice import random_chain, random_start
from composer.envs.calvin.rules import TASKS, Task
from composer.envs.calvin.sentences import own_wordings
from composer.envs.calvin.simulator import Simulator
from composer.system.atomic import building
from composer.system.processes import in_processes

MOST_STEPS = 160
"""The most frames of one task. Each window owns this many ids, so that no process has to wait."""
KNOCK = np.array([0.5, 0.5, 0.35, 0.4, 0.4, 0.6, 0])
"""Knocks move the hand off course but are not recorded as actions: they teach recovery."""
KNOCK_RATE, TREMOR = 0.15, 0.15
"""The share of actions that are knocked, and the part of a knock that all the others get."""
FUMBLE_RATE = 0.008
"""For each step, the chance that empty fingers do the opposite of what they are told."""

Moments = list[tuple[Frame, np.ndarray]]
"""Each frame with its `scene_obs`."""


def record(
    simulator: str, out: Path, episodes: int, seed: int, scenes: str, action_repeat: int
) -> None:
    """The scenes share the episodes evenly. Each frame's action lasts for `action_repeat` steps."""
    batches = range(-(-episodes // LENGTH))
    windows: list[tuple[Span, str]] = []
    scene_info = {}
    with building(out) as folder:
        (split := folder / "training").mkdir()
        for scene, share in zip(scenes, np.array_split(batches, len(scenes)), strict=True):
            if not (numbers := share.tolist()):
                continue
            # New processes for each scene, since one can hold only one simulator.
            job = partial(_record_some, split, scene, action_repeat, seed, episodes)
            found = [w for some in in_processes(job, numbers, f"Recording {scene}") for w in some]
            scene_info[f"calvin_scene_{scene}"] = [found[0][0].ids[0], found[-1][0].ids[-1]]
            windows += found
        spans, tasks = zip(*windows, strict=True)
        write_index(
            split, spans, tasks, {"environment": simulator, "seed": seed, "hold": action_repeat}
        )
        np.save(split / "scene_info.npy", np.array(scene_info))


@cache
def _simulator(scene: str) -> Simulator:
    return Simulator(scene)


def _record_some(
    split: Path, scene: str, action_repeat: int, seed: int, episodes: int, number: int
) -> list[tuple[Span, str]]:
    rng, first = np.random.default_rng([seed, number]), number * LENGTH
    played = _successes(_simulator(scene), TASKS[number % len(TASKS)], action_repeat, rng)
    windows = []
    for window, (task, moments) in enumerate(islice(played, min(LENGTH, episodes - first)), first):
        for frame_id, (frame, scene_obs) in zip(count(window * MOST_STEPS), moments):
            write_frame(split, frame_id, frame, action_repeat, scene_obs=scene_obs)
        ids = range(window * MOST_STEPS, window * MOST_STEPS + len(moments))
        windows.append((Span(ids, str(rng.choice(own_wordings(task, "train")))), task.name))
    return windows


def _successes(
    simulator: Simulator, including: Task, action_repeat: int, rng: np.random.Generator
) -> Iterator[tuple[Task, Moments]]:
    """Demonstrations from random chains. Each chain has `including`, so rare tasks get a share."""
    while True:
        chain = random_chain(rng, including)
        random_start(simulator, chain.start, rng)
        for done, task in enumerate(chain.tasks):
            if not (moments := _demonstrate(simulator, chain.tasks[done:], action_repeat, rng)):
                break
            yield task, moments


def _demonstrate(
    simulator: Simulator, tasks: Sequence[Task], action_repeat: int, rng: np.random.Generator
) -> Moments:
    """A demonstration of the first task. It is empty if the expert fails."""
    expert, since, moments = Expert(simulator, tasks, action_repeat), simulator.info, []
    for _ in range(0, MOST_STEPS, action_repeat):
        images = {camera: simulator.image(camera) for camera in CAMERA_SIDES}
        frame = Frame(images=images, state=simulator.observed["robot_obs"], action=expert.act())
        moments.append((frame, simulator.observed["scene_obs"]))
        strength = (1 if rng.random() < KNOCK_RATE else TREMOR) / action_repeat**0.5
        action = frame["action"] + strength * KNOCK * rng.normal(size=7)
        if rng.random() < FUMBLE_RATE * action_repeat and not expert.see.held:
            action[6] *= -1
        for _ in range(action_repeat):
            simulator.step(action)
            if simulator.has_done(tasks[0], since):
                return moments
    return []

"""Records the expert's demonstrations on the training split."""

from functools import cache, partial
from itertools import count
from pathlib import Path

import gymnasium
import numpy as np

from composer.data.calvin_writer import write_frame, write_index
from composer.data.dataset import Frame, Span
from composer.envs.tabletop.env import RealisticTabletopEnv, TabletopEnv
from composer.envs.tabletop.tasks import KINDS
from composer.system.atomic import building
from composer.system.errors import InputError, suggest
from composer.system.processes import in_processes

MOST_RECORDED_DISTRACTORS = 3
IDS_PER_EPISODE = 200
"""Episodes own blocks of frame ids, so that processes need not know each other's lengths."""
EXTRA_STEPS = 3
"""Steps recorded after success, so that chunks which run over the end have something to imitate."""
KNOCK_RATE = 0.2
KNOCK_SIZE = np.array([0.5, 0.5, 0.4, 0.4, 0.4, 0.4, 0])
"""Knocks move the gripper off course but are not recorded as actions: they teach recovery."""
FUMBLE_RATE, FUMBLE_STEPS = 0.012, 4
"""In v1 the gripper also closes on nothing now and then, or lets go, to teach trying again."""


def record(
    simulator: str,
    out: Path,
    episodes: int,
    seed: int,
    cameras: tuple[str, ...],
    task: str | None = None,
) -> None:
    """Episodes cycle through the kinds of task, unless `task` names one kind."""
    if task is not None and task not in KINDS:
        raise InputError(f"Unknown kind of task '{task}'. {suggest(task, KINDS)}")
    kinds = [task] if task else KINDS
    with building(out) as folder:
        split = folder / "training"
        split.mkdir()
        job, few = partial(_record_episode, split, seed, simulator, cameras, kinds), episodes < 50
        recorded = in_processes(job, range(episodes), "Recording demonstrations", workers=int(few))
        spans, tasks = zip(*recorded, strict=True)
        origin = {"environment": simulator, "seed": seed, "cameras": cameras}
        write_index(split, spans, tasks, origin)


@cache
def _environment(simulator: str, cameras: tuple[str, ...]) -> TabletopEnv:
    env = gymnasium.make(simulator, split="train").unwrapped
    assert isinstance(env, TabletopEnv)
    env.shown = cameras
    return env


def _record_episode(
    split: Path, seed: int, simulator: str, cameras: tuple[str, ...], kinds: list[str], index: int
) -> tuple[Span, str]:
    """Tries new starts until the expert succeeds."""
    env, rng = _environment(simulator, cameras), np.random.default_rng([seed, index])
    is_realistic = isinstance(env, RealisticTabletopEnv)
    while not (frames := _demonstrate(env, kinds[index % len(kinds)], rng, fumbles=is_realistic)):
        pass
    first = index * IDS_PER_EPISODE
    for frame_id, frame in zip(count(first), frames):
        # Sensor noise leaves little to compress.
        write_frame(split, frame_id, frame, deflate=not is_realistic)
    return Span(range(first, first + len(frames)), env.instruction), env.task.name


def _demonstrate(
    env: TabletopEnv, kind: str, rng: np.random.Generator, fumbles: bool
) -> list[Frame]:
    options = {"task": kind, "distractors": rng.integers(MOST_RECORDED_DISTRACTORS + 1)}
    observation, _ = env.reset(seed=int(rng.integers(2**63)), options=options)
    frames, steps_since_success, fumbling, wrong = [], 0, 0, 0.0
    while steps_since_success <= EXTRA_STEPS:
        action = env.expert_action()
        frames.append(
            Frame(images=observation["images"], state=observation["state"], action=action)
        )
        knock = rng.normal(size=7) * KNOCK_SIZE * (rng.random() < KNOCK_RATE)
        if fumbles and not fumbling and rng.random() < FUMBLE_RATE:
            fumbling, wrong = FUMBLE_STEPS, -action[6]
        if fumbling:
            fumbling, knock[6] = fumbling - 1, wrong - action[6]
        observation, _, success, timeout, _ = env.step(action + knock)
        if steps_since_success or success:
            steps_since_success += 1
        elif timeout:
            return []
    return frames

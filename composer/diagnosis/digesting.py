"""Makes the digest of a run's demonstrations."""

from collections import Counter

import numpy as np
import torch

from composer.data.cache import FrameCache
from composer.diagnosis.digest import (
    Demonstration,
    Digest,
    Grasp,
    View,
    small_jpeg,
)
from composer.diagnosis.grasps import closings, find_grippers
from composer.diagnosis.things import Thing, learn_words, naming_words, things_in, words_in
from composer.policy.spec import Spec
from composer.runtime.agent import Agent
from composer.runtime.memory import Memory
from composer.runtime.planner import Request
from composer.trace.trace import DEFAULT_FPS

EPISODES, VIEWS = 100, 5
"""The most demonstrations that are kept, and the frames of each."""
FOR_EACH_WORD = 7
"""So many demonstrations are enough to learn which object a word asks for."""


def make_digest(agent: Agent, frames: FrameCache) -> Digest:
    """Of a sample of the episodes. Only their first frames are shown to the policy."""
    spec = agent.policy.spec
    sample = _sample(frames.instructions)
    spans = [frames.episodes[n] for n in sample]
    rows = [frames.first_rows[n] + np.arange(frames.lengths[n]) for n in sample]
    every = np.concatenate(rows)
    grippers = find_grippers(agent.policy, frames.state[every], frames.action[every])
    grasps = [
        Grasp(gripper=n, state=frames.state[own[closing.start]].tolist(), caught=closing.caught)
        for n, gripper in enumerate(grippers)
        for own in rows
        for closing in closings(
            gripper, frames.state[own], frames.action[own], spec.fps or DEFAULT_FPS
        )
    ]
    choices = [
        (span.instruction, _first_choice(agent, frames, own[0], span.instruction))
        for span, own in zip(spans, rows, strict=True)
        if agent.slot_count
    ]
    demonstrations = [
        Demonstration(episode=s.number, instruction=s.instruction, views=_views(spec, frames, own))
        for s, own in zip(spans, rows, strict=True)
    ]
    return Digest(
        demonstrations=demonstrations,
        words=sorted(words_in(" ".join(set(frames.instructions)))),
        meanings=learn_words(choices),
        grippers=grippers,
        grasps=grasps,
    )


def _first_choice(agent: Agent, frames: FrameCache, row: int, instruction: str) -> list[Thing]:
    spec = agent.policy.spec
    images = {camera: frames.images(camera, np.array(row)) for camera in spec.cameras}
    seen = {"images": images, "state": frames.state[row], "instruction": instruction}
    noise = torch.Generator().manual_seed(0)
    step = agent.plan(Memory(agent.policy), seen, Request(instruction), noise, guarded=False).step
    masks = step.camera_masks.own[spec.scene_camera]
    things = things_in(images[spec.scene_camera], masks, step.slot_names, step.slots)
    return [thing for thing in things if thing.is_chosen]


def _views(spec: Spec, frames: FrameCache, rows: np.ndarray) -> list[View]:
    steps = np.unique(np.linspace(0, len(rows) - 1, VIEWS).astype(int))
    jpegs = [b""] * len(steps)
    if spec.cameras:
        jpegs = list(map(small_jpeg, frames.images(spec.scene_camera, rows[steps])))
    return [
        View(step=step, state=frames.state[rows[step]].tolist(), jpeg=jpeg)
        for step, jpeg in zip(steps.tolist(), jpegs, strict=True)
    ]


def _sample(instructions: list[str]) -> list[int]:
    """Random episodes, but first those that it takes to have several for each object's name."""
    counts, needed, others = Counter[str](), [], []
    for episode in np.random.default_rng(0).permutation(len(instructions)).tolist():
        words = naming_words(instructions[episode])
        if min(counts[word] for word in words) < FOR_EACH_WORD:
            counts.update(words)
            needed.append(episode)
        else:
            others.append(episode)
    return sorted([*needed, *others][:EPISODES])

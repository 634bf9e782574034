"""Whether skills that were found in the data mean what they say, in rollouts and in recordings."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch

from composer.policy.motions import motions_of
from composer.runtime.memory import Memory
from composer.runtime.planner import Request
from composer.trace.trace import Trace
from skills.motions import CLEAR, Chunks, Labels, Motions

FORCED_STARTS = 4
"""The decisions of an episode at which each skill is forced."""
ROOM = 0.1
"""A skill is not forced if its columns are within this share of the range from where they end."""


class Decided(NamedTuple):
    chosen: int
    shown: int
    """The skill that the actions amount to, or `NO_SKILL`."""


def decisions(trace: Trace) -> Iterator[Decided]:
    """The limits tie a recording's actions to the demonstrator's, so its chunks are drawn anew."""
    skills = trace.agent.skills
    if "success" not in trace.about:
        for start in trace.takeovers:
            chosen, actions = _planned(trace, start)
            yield Decided(skills.index(chosen), int(_label(trace, start, actions).skill))
        return
    for start, stop in pairwise([*trace.takeovers.values(), len(trace.moments)]):
        steps = [moment.step for moment in trace.moments[start : stop : trace.action_repeat]]
        actions = np.stack([step.action for step in steps])
        yield Decided(skills.index(steps[0].skill), int(_label(trace, start, actions).skill))


def forced(trace: Trace) -> list[list[bool | None]]:
    """At some of the episode's decisions, whether each skill gives its motion at a clear size."""
    starts = list(trace.takeovers)
    spread = {starts[int((n + 0.5) * len(starts) / FORCED_STARTS)] for n in range(FORCED_STARTS)}
    skills = range(len(trace.agent.skills))
    return [[_obeys(trace, start, skill) for skill in skills] for start in sorted(spread)]


def _obeys(trace: Trace, start: int, skill: int) -> bool | None:
    """None where there is no room for the motion, as for opening a gripper that is open."""
    motions, before = _motions(trace), torch.tensor(_before(trace, start))
    weights = motions.directions[skill, : len(before)]
    room = torch.where(weights > 0, motions.high - before, before - motions.low)
    if (room < ROOM * (motions.high - motions.low))[weights != 0].any():
        return None
    label = _label(trace, start, _planned(trace, start, trace.agent.skills[skill])[1])
    return bool(label.skill == skill and label.strength >= CLEAR)


def _planned(trace: Trace, start: int, force: str | None = None) -> tuple[str, np.ndarray]:
    """The skill, and the actions that the robot would get, if it decided afresh at this step."""
    agent = trace.agent
    seen = agent.policy.spec.checked(trace.moments[start].observation)
    request, noise = Request(seen["instruction"], force), torch.Generator().manual_seed(start)
    chunk, step, *_ = agent.plan(Memory(agent.policy), seen, request, noise)
    executed = chunk[: agent.policy.model.execution.execute]
    return step.skill, agent.limited(executed, seen["state"], _before(trace, start), "")[0]


def _before(trace: Trace, start: int) -> np.ndarray:
    """The action before this step. As in training, the first step's own stands in for it."""
    observation, step, *_ = trace.moments[max(start - 1, 0)]
    return np.array(observation.get("action", step.action), np.float32)


def _label(trace: Trace, start: int, actions: np.ndarray) -> Labels:
    parts = (actions, _before(trace, start), trace.moments[start].observation["state"])
    chunk, before, state = (torch.tensor(part, dtype=torch.float32)[None] for part in parts)
    valid = torch.ones(chunk.shape[:2], dtype=torch.bool)
    return _motions(trace).label(Chunks(chunk, valid, before, state))


def _motions(trace: Trace) -> Motions:
    assert trace.agent.policy.spec.vocabulary is not None
    return motions_of(trace.agent.policy.spec.vocabulary)

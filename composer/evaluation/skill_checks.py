"""Whether skills mean what they say: in the policy's own choices, and when they are forced."""

from itertools import pairwise
from typing import Any

import gymnasium
import numpy as np
import torch
from scipy.optimize import linear_sum_assignment

from composer.console import track
from composer.recipe.model import Skill
from composer.runtime import Agent
from composer.trace.trace import Intervention, Trace
from skills.heads.base import Actions
from skills.vocabulary import label_chunks, settings_before

FORCED_STEPS = 4
REAL_SIZE = 0.1
"""The least mean action that counts as a motion."""


class SkillTally:
    """Counts decisions by task, and by the skill chosen against the motion then executed."""

    def __init__(self, agent: Agent) -> None:
        self.names, self.described = agent.skills, agent.policy.model.router.skills
        self.confusion = np.zeros((len(self.names),) * 2, int)
        self.use: dict[str, np.ndarray] = {}

    def add(self, trace: Trace) -> None:
        use = self.use.setdefault(trace.about["kind"], np.zeros(len(self.names), int))
        for start, stop in pairwise([*trace.takeovers.values(), len(trace.moments)]):
            chosen = self.names.index(trace.moments[start].step.skill)
            use[chosen] += 1
            if isinstance(self.described, list):
                self.confusion[_motion(self.described, trace, start, stop), chosen] += 1

    def summary(self) -> dict[str, Any]:
        summary: dict[str, Any] = {
            "names": self.names,
            "use": {k: n.tolist() for k, n in sorted(self.use.items())},
        }
        if isinstance(self.described, int):
            return summary
        occurred = self.confusion.any(1)
        recall = self.confusion / self.confusion.sum(1, keepdims=True).clip(min=1)
        best = recall[linear_sum_assignment(recall, maximize=True)]
        return summary | {
            "confusion": {
                s.name: row.tolist() for s, row in zip(self.described, self.confusion, strict=True)
            },
            "agreement": float(recall.diagonal()[occurred].mean()),
            "agreement_if_renamed": float(best[occurred].mean()),
        }


def steering(agent: Agent, env: gymnasium.Env, seeds: range) -> dict[str, Any]:
    """Forces each skill from each start, and sees whether its motion follows at a real size."""
    skills = agent.policy.model.router.skills
    if isinstance(skills, int):
        return {}
    obeyed = np.zeros(len(skills))
    for seed in track(seeds, "Forcing skills", len(seeds)):
        obeyed += [_obeys(agent, env, seed, skills, index) for index in range(len(skills))]
    rates = dict(zip(agent.skills, (obeyed / len(seeds)).tolist(), strict=True))
    return {
        "forced": {
            "starts": len(seeds),
            "mean": float(obeyed.mean() / len(seeds)),
            "by_skill": rates,
        }
    }


def _obeys(agent: Agent, env: gymnasium.Env, seed: int, skills: list[Skill], index: int) -> bool:
    """The gripper starts open, so for the skill of opening it is first closed where it stands."""
    skill, trace = skills[index], Trace(agent, {})
    observation, _ = env.reset(seed=seed)
    if skill.switch and skill.sign > 0:
        closing = -np.eye(agent.policy.spec.action)[skill.columns].sum(0)
        for _ in range(FORCED_STEPS):
            observation, *_ = env.step(closing)
    agent.reset(seed)
    for _ in range(FORCED_STEPS):
        step = trace.act(observation, Intervention(force_skill=agent.skills[index]))
        observation, *_ = env.step(step.action.copy())
    size = _relative(trace, 0)[0, :, skill.columns].mean(0).norm()
    return _motion(skills, trace, 0, FORCED_STEPS) == index and bool(
        skill.switch or size >= REAL_SIZE
    )


def _motion(skills: list[Skill], trace: Trace, start: int, stop: int) -> int:
    """The skill that the actions of these steps amount to."""
    actions = _relative(trace, start)
    state = torch.tensor(trace.moments[start].observation["state"])[None]
    previous = settings_before(skills, actions[:, max(start - 1, 0)], state)
    valid = torch.ones(1, stop - start, dtype=torch.bool)
    return int(label_chunks(skills, actions[:, start:stop], valid, previous))


def _relative(trace: Trace, start: int) -> Actions:
    """All the actions, as the head at step `start` would have written them."""
    actions = torch.from_numpy(np.stack([step.action for step in trace.steps]))
    state = torch.tensor(trace.moments[start].observation["state"], dtype=actions.dtype)
    return actions - trace.agent.policy.origin(state[None])

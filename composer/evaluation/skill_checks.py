"""Whether skills mean what they say: in the policy's own choices, and when they are forced."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import gymnasium
import numpy as np
import torch
from scipy.optimize import linear_sum_assignment

from composer.evaluation.found_skill_checks import decisions, forced
from composer.recipe.model import Skill
from composer.runtime.agent import Agent
from composer.trace.trace import Intervention, Trace
from skills.condition import Actions
from skills.motions import NO_SKILL
from skills.vocabulary import label_chunks, settings_before

FORCED_STEPS = 4
REAL_SIZE = 0.1
"""The least mean action that counts as a motion."""


SkillCounts = tuple[str, list[list[int]]]
"""An episode's kind of task, and its decisions counted by the motion that followed and the skill
chosen. A last row has those that no motion followed: all, where skills describe none."""
Obeyed = Sequence[bool | None]
"""From one start, whether each forced skill gave its motion. None if it had no room to."""


def count_skills(trace: Trace) -> SkillCounts:
    names, described = trace.agent.skills, trace.agent.policy.model.router.skills
    confusion = np.zeros((len(names) + 1, len(names)), int)
    if trace.agent.policy.spec.vocabulary:
        for chosen, shown in decisions(trace):
            confusion[shown, chosen] += 1
    else:
        for start, stop in pairwise([*trace.takeovers.values(), len(trace.moments)]):
            motion = NO_SKILL
            if isinstance(described, list):
                motion = _motion(described, trace, start, stop)
            confusion[motion, names.index(trace.moments[start].step.skill)] += 1
    return trace.about.get("kind", "recorded episodes"), confusion.tolist()


def steer(trace: Trace, env: gymnasium.Env, seed: int) -> Sequence[Obeyed]:
    """Forces each skill, and sees whether its motion follows at a real size.

    Listed skills start where the traced episode did, and found ones along its way.
    """
    agent = trace.agent
    if isinstance(skills := agent.policy.model.router.skills, list):
        return [[_obeys(agent, env, seed, skills, index) for index in range(len(skills))]]
    return forced(trace) if agent.policy.spec.vocabulary else []


def summarise_skills(
    agent: Agent, counts: Sequence[SkillCounts], obeyed: Sequence[Obeyed]
) -> dict[str, Any]:
    use = {
        kind: np.sum([table for own, table in counts if own == kind], (0, 1)).tolist()
        for kind in sorted({kind for kind, _ in counts})
    }
    total = np.sum([table for _, table in counts], 0)
    if not (confusion := total[:NO_SKILL]).any():
        return {"names": agent.skills, "use": use}
    occurred, recall = confusion.any(1), confusion / confusion.sum(1, keepdims=True).clip(min=1)
    best = recall[linear_sum_assignment(recall, maximize=True)]
    outcomes = np.ma.masked_invalid(np.array(obeyed, float))
    return {
        "names": agent.skills,
        "use": use,
        "confusion": dict(zip(_described_names(agent), confusion.tolist(), strict=True)),
        "agreement": float(recall.diagonal()[occurred].mean()),
        "agreement_if_renamed": float(best[occurred].mean()),
        "decisions": int(total.sum()),
        "agreeing": float(confusion.trace() / total.sum()),
        "still": float(total[NO_SKILL].sum() / total.sum()),
        "forced": {
            "starts": len(obeyed),
            "mean": float(outcomes.mean()) if outcomes.count() else 0.0,
            "by_skill": dict(zip(agent.skills, outcomes.mean(0).tolist(), strict=True)),
        },
    }


def _described_names(agent: Agent) -> list[str]:
    """Listed skills describe motions even where they were not taught, and so are numbered."""
    described = agent.policy.model.router.skills
    return [skill.name for skill in described] if isinstance(described, list) else agent.skills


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

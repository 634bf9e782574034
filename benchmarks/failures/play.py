"""Plays episodes until there are enough failures, and saves each one's trace and true facts."""

import json
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import gymnasium
import numpy as np

from benchmarks.failures.account import Facts
from benchmarks.failures.disturbances import WAYS, Disturbance, restored
from benchmarks.failures.worlds import World, world_of
from composer.runtime.agent import Agent
from composer.runtime.guard import Refusal
from composer.runtime.planner import Step
from composer.trace.trace import Intervention, Trace
from perception.metrics import STANDS_FOR, ious


def collect(
    agent: Agent, env: gymnasium.Env, starts: dict[int, bool | None], each: int, out: Path
) -> None:
    """Keeps every natural failure of `starts`, and `each` caused ones for each cause.

    `starts` says by seed whether the start succeeds, or None if that is not known yet. Only those
    that do are disturbed, so that the disturbance is the reason for the failure.
    """
    tried, failed = Counter[int](), Counter[int]()
    for seed, succeeds in starts.items():
        if not succeeds and _fails(agent, env, seed, Disturbance, out):
            continue
        env.reset(seed=seed)
        needs_grasp = world_of(env).needs_grasp
        open_ways = [
            n
            for n, kinds in enumerate(WAYS)
            if failed[n] < each and (needs_grasp or not kinds[0].needs_grasp)
        ]
        if open_ways:
            way = min(open_ways, key=failed.__getitem__)
            failed[way] += _fails(agent, env, seed, WAYS[way][tried[way] % len(WAYS[way])], out)
            tried[way] += 1


def _fails(agent: Agent, env: gymnasium.Env, seed: int, kind: type[Disturbance], out: Path) -> bool:
    world, (_, info) = world_of(env), env.reset(seed=seed)
    agent.reset(seed)
    trace, act, steps, looks, over = Trace(agent, {}), agent.act, [], [], False
    facts: Facts = {"seed": seed, "task": info["task"], "targets": info["targets"], "refused": ""}
    with restored(world.model):
        disturbance = kind(world, agent, info["targets"], seed)
        observation = world.observe()
        while not over:
            time = len(steps)
            disturbed = partial(_disturbed, disturbance, act, time)
            try:
                with patch.object(agent, "act", disturbed):
                    step = trace.act(observation, Intervention())
            except Refusal as refusal:
                facts["refused"] = str(refusal)
                break
            if step.planned_at == time:
                looks.append(_sight(world, step))
            action = disturbance.execute(step.action.copy(), time)
            env.set_wrapper_attr("needed", agent.needed_cameras)
            observation, _, terminated, truncated, info = env.step(action)
            steps.append(_contacts(world, action, facts["targets"][0]))
            over = terminated or truncated
        print(f"{seed:>8} {kind.__name__:<12} {'success' if info['success'] else 'failure'}")
        if info["success"] or not steps:
            return False
    facts |= {"steps": steps, "decisions": looks}
    facts |= {"fps": agent.policy.spec.robot_fps, "needs_grasp": world.needs_grasp}
    facts["disturbance"] = "" if kind is Disturbance else kind.__name__
    facts["is_unfamiliar"] = kind.is_unfamiliar
    trace.save(out / f"episode_{seed:04d}")
    (out / f"episode_{seed:04d}.json").write_text(json.dumps(facts))
    return True


def _disturbed(disturbance: Disturbance, act: Any, time: int, observation: Any, *_: Any) -> Step:
    return disturbance.act(act, observation, time)


def _contacts(world: World, action: np.ndarray, target: str) -> Facts:
    (left, right), closes = world.touched(), world.closes(action)
    return {
        "hand": world.hand.tolist(),
        "distance": float(np.linalg.norm(world.hand - world.position(target))),
        "closes": closes,
        "touched": sorted(left | right),
        "held": sorted(left & right) if closes else [],
    }


def _sight(world: World, step: Step) -> Facts:
    """Which objects had a slot at a decision, and which of them were chosen."""
    truth = world.masks()
    stands_for = ious(step.masks, np.stack(list(truth.values()))) >= STANDS_FOR
    slots = dict(zip(truth, stands_for, strict=True))
    return {
        "step": step.planned_at,
        "seen": [name for name, own in slots.items() if own.any()],
        "chosen": [name for name, own in slots.items() if own[step.slots].any()],
    }

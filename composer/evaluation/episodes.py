"""Runs a policy through one episode, in a simulator or over recorded frames."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, SupportsFloat

import gymnasium

from composer.data.dataset import Dataset, Episode
from composer.envs.catalogue import open_split
from composer.evaluation.probe import Probe
from composer.policy.spec import Spec
from composer.recipe.data import Data
from composer.recipe.evaluation import Evaluation
from composer.runtime.agent import Agent
from composer.runtime.guard import Refusal
from composer.system.errors import InputError
from composer.trace.trace import Intervention, Trace

SEEDS_APART = 1_000_000
"""Two evaluation seeds share no start."""
UNDISTURBED = Intervention()


def open_recordings(agent: Agent, root: str | None, settings: Data) -> Dataset:
    if root is None:
        raise InputError(
            "This policy has no simulator. Add data.root=PATH to trace recorded episodes."
        )
    dataset = open_split(root, settings)
    frame = dataset.example()
    try:
        agent.policy.spec.checked({**frame, "instruction": ""})
        if len(frame["action"]) != agent.policy.spec.action:
            raise ValueError(f"Its actions must have {agent.policy.spec.action} columns.")
    except ValueError as error:
        raise InputError(f"'{root}' does not fit this policy. {error}") from error
    return dataset


def episode_seed(settings: Evaluation, episode: int) -> int:
    return settings.seed * SEEDS_APART + episode


def reward_of(spec: Spec, given: SupportsFloat, info: Mapping[str, Any]) -> float:
    """A step's reward as the policy's critic counts it. Without a critic it is the one `given`."""
    return (
        float(info["success"] or info.get("new_task", False))
        if spec.reward == "success"
        else float(given)
    )


def roll_out(
    agent: Agent,
    env: gymnasium.Env,
    seed: int,
    intervention: Intervention = UNDISTURBED,
    probe: Probe | None = None,
    every_frame: bool = True,
) -> Trace:
    """Success is that of the episode's own task, whatever the intervention asks for.

    Without `every_frame`, a simulator may skip the images that the policy would not use.
    """
    observation, info = env.reset(seed=seed)
    agent.reset(seed)
    trace, over = Trace(agent, {"seed": seed, "task": info["task"], "kind": info["kind"]}), False
    trace.every_frame = every_frame
    if probe:
        probe.begin(info["targets"])
    while not over:
        if probe and probe.drops_targets and agent.is_due:
            intervention = replace(
                intervention, drop_slots=probe.target_slots(agent.masks(observation))
            )
        try:
            step = trace.act(observation, intervention)
        except Refusal as refusal:
            if not trace.moments:
                raise
            trace.about["refused"] = str(refusal)  # A robot would stop here, so the episode fails.
            break
        if probe:
            probe.before_action(step, is_decision=step.planned_at == len(trace.moments) - 1)
        if not every_frame:
            env.set_wrapper_attr("needed", agent.needed_cameras, force=False)
        observation, reward, terminated, truncated, info = env.step(step.action.copy())
        trace.rewards.append(reward_of(agent.policy.spec, reward, info))
        if probe:
            probe.after_action()
        if info.get("new_task"):
            agent.reset(seed, time=len(trace.moments))
            if probe:
                probe.begin(info["targets"])
        over = terminated or truncated
    trace.about |= {"success": bool(info["success"]), "measures": info["measures"]}
    return trace


def replay(
    agent: Agent, episode: Episode, seed: int, intervention: Intervention = UNDISTURBED
) -> Trace:
    """The policy's actions change nothing here, so there is no success or failure."""
    agent.reset(seed, action_repeat=1)
    trace = Trace(agent, {})
    for frame in episode:
        trace.act(frame, intervention)
        agent.executed(frame["action"])
    return trace

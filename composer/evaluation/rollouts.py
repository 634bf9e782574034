"""Runs a policy in a simulator or over recorded episodes, leaving a trace of each."""

from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from composer.console import track
from composer.data.dataset import Dataset
from composer.evaluation.probe import Probe
from composer.evaluation.statistics import Outcome, summarise
from composer.recipe.schema import Evaluation
from composer.runtime import Agent
from composer.trace.files import Trace
from composer.trace.picture import draw_trace

SEEDS_APART = 1_000_000
"""Two evaluation seeds share no start."""


def roll_out(
    agent: Agent, env: gymnasium.Env, seed: int, settings: Evaluation, probe: Probe | None
) -> Trace:
    observation, info = env.reset(seed=seed)
    agent.reset(seed)
    if probe:
        probe.begin(info["targets"])
    said = observation["instruction"] if settings.instruction is None else settings.instruction
    about = {"seed": seed, "task": info["task"], "kind": info["kind"], "instruction": said}
    trace, over = Trace(agent.policy.spec.scene_camera, about), False
    dropped: list[int] = []
    while not over:
        observation["instruction"] = said
        if probe and settings.drop_targets and agent.is_due:
            dropped = probe.target_slots(agent.masks(observation))
        step = agent.act(observation, drop_slots=dropped)
        if probe:
            probe.before_action(step, is_decision=step.planned_at == len(trace.steps))
        trace.add(observation, step)
        observation, _, terminated, truncated, info = env.step(step.action.copy())
        if probe:
            probe.after_action()
        over = terminated or truncated
    about |= {"success": bool(info["success"]), "steps": len(trace.steps)}
    return trace


def simulate(agent: Agent, simulator: str, settings: Evaluation, out: Path) -> dict[str, Any]:
    """Success and slot measures. It draws the first few successes and the first few failures."""
    outcomes: list[Outcome] = []
    options = settings.model_dump(include={"split", "distractors", "texture", "lighting", "camera"})
    with gymnasium.make(simulator, **options) as env:
        probe = Probe(agent, env.get_wrapper_attr("segmentation")) if agent.policy.world else None
        for episode in track(range(settings.episodes), "Rolling out", settings.episodes):
            trace = roll_out(agent, env, settings.seed * SEEDS_APART + episode, settings, probe)
            alike = sum(outcome["success"] == trace.about["success"] for outcome in outcomes)
            outcomes.append(_keep(trace, episode, out, draw=alike < settings.pictures))
    return summarise(outcomes) | {"slots": probe and probe.summary()}


def replay(agent: Agent, dataset: Dataset, settings: Evaluation, out: Path) -> list[Outcome]:
    """Shows the policy recorded frames. Its actions change nothing, so there is no success."""
    count = min(settings.episodes, settings.recorded, len(dataset))
    outcomes = []
    for episode in track(
        np.linspace(0, len(dataset) - 1, count).astype(int).tolist(), "Tracing", count
    ):
        frames = dataset[episode]
        said = frames.span.instruction if settings.instruction is None else settings.instruction
        trace = Trace(agent.policy.spec.scene_camera, {"instruction": said, "steps": len(frames)})
        agent.reset(settings.seed * SEEDS_APART + episode)
        for frame in frames:
            trace.add(frame, agent.act(frame | {"instruction": said}))
        outcomes.append(_keep(trace, episode, out, draw=len(outcomes) < settings.pictures))
    return outcomes


def _keep(trace: Trace, episode: int, out: Path, draw: bool) -> dict[str, Any]:
    stem = Path("traces", f"episode_{episode:04d}")
    trace.save(out / stem)
    outcome = {"episode": episode, **trace.about, "trace": f"{stem.as_posix()}.jsonl"}
    if draw:
        outcome["picture"] = f"{stem.as_posix()}.png"
        draw_trace(trace, out / outcome["picture"])
    return outcome

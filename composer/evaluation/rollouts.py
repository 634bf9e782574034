"""Runs many episodes, leaving a trace of each."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from composer.console import console, track
from composer.data.dataset import Dataset
from composer.evaluation.costs import CostTally
from composer.evaluation.episodes import episode_seed, make_simulator, replay, roll_out
from composer.evaluation.probe import probe_for, summarise_slots
from composer.evaluation.skill_checks import SkillTally, steering
from composer.evaluation.statistics import Outcome, summarise
from composer.recipe.schema import Evaluation
from composer.runtime import Agent
from composer.trace.page import write_page
from composer.trace.picture import draw_trace
from composer.trace.trace import Intervention, Trace


def simulate(agent: Agent, settings: Evaluation, out: Path) -> dict[str, Any]:
    """Success, its costs, and how true the slots and the skills are."""
    outcomes: list[Outcome] = []
    tally, intervention = SkillTally(agent), Intervention(instruction=settings.instruction)
    costs = CostTally(agent)
    seeds = range(episode_seed(settings, 0), episode_seed(settings, settings.episodes))
    with make_simulator(agent.policy.spec, settings) as env:
        probe = probe_for(agent, env, settings)
        for seed in track(seeds, "Rolling out", len(seeds)):
            trace = roll_out(agent, env, seed, intervention, probe)
            tally.add(trace)
            costs.add(trace)
            alike = sum(outcome["success"] == trace.about["success"] for outcome in outcomes)
            outcomes.append(_keep(trace, len(outcomes), out, draw=alike < settings.pictures))
        skills = tally.summary() | steering(agent, env, seeds[: math.ceil(len(seeds) / 4)])
    slots = probe and summarise_slots([probe.evidence])
    found = {"costs": costs.summary(), "slots": slots, "skills": skills}
    return summarise(outcomes) | found


def replay_some(agent: Agent, dataset: Dataset, settings: Evaluation, out: Path) -> list[Outcome]:
    """Traces episodes from all over the dataset."""
    count = min(settings.episodes, settings.recorded, len(dataset))
    episodes = np.linspace(0, len(dataset) - 1, count).astype(int).tolist()
    outcomes: list[Outcome] = []
    for episode in track(episodes, "Tracing", count):
        seed, intervention = (
            episode_seed(settings, episode),
            Intervention(instruction=settings.instruction),
        )
        try:
            trace = replay(agent, dataset[episode], seed, intervention)
        except ValueError as error:
            console.print(f"Warning: episode {episode} is not traced. {error}")
            continue
        outcomes.append(_keep(trace, episode, out, draw=len(outcomes) < settings.pictures))
    return outcomes


def saved(trace: Trace, episode: int, out: Path) -> Outcome:
    """Writes an episode's trace, and returns its entry in the results."""
    stem = trace_stem(episode)
    trace.save(out / stem)
    said = "; ".join(dict.fromkeys(moment.observation["instruction"] for moment in trace.moments))
    outcome = {"episode": episode, **trace.about, "instruction": said, "steps": len(trace.moments)}
    return outcome | {"trace": f"{stem}.jsonl"}


def trace_stem(episode: int) -> str:
    return f"traces/episode_{episode:04d}"


def _keep(trace: Trace, episode: int, out: Path, draw: bool) -> Outcome:
    """Every episode that is drawn, or is not a success, also gets a page."""
    outcome, stem = saved(trace, episode, out), trace_stem(episode)
    if draw:
        outcome["picture"] = f"{stem}.png"
        draw_trace(trace, out / outcome["picture"])
    if draw or not trace.about.get("success"):
        outcome["page"] = f"{stem}.html"
        write_page({f"Episode {episode}": trace}, out / outcome["page"])
    return outcome

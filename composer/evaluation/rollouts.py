"""Runs many episodes, leaving a trace of each."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from composer.console import console, track
from composer.data.dataset import Dataset
from composer.evaluation.costs import Costs, costs_of, summarise_costs
from composer.evaluation.episodes import episode_seed, replay, roll_out
from composer.evaluation.probe import Evidence, probe_for, summarise_slots
from composer.evaluation.skill_checks import SkillCounts, count_skills, steer, summarise_skills
from composer.evaluation.statistics import Outcome, summarise
from composer.evaluation.workers import Assignment, Player, elsewhere, here
from composer.processes import MOST_WORKERS, cores
from composer.recipe.schema import Evaluation, Reevaluation
from composer.runtime import Agent
from composer.trace.page import write_page
from composer.trace.picture import draw_trace
from composer.trace.trace import Intervention, Trace

LEAST_SHARE = 25
"""A process takes as long to start as about this many episodes take to play."""


class Played(NamedTuple):
    outcome: Outcome
    costs: Costs
    skills: SkillCounts
    obeyed: list[bool]
    evidence: Evidence | None


def simulate(agent: Agent, run: Path, recipe: Reevaluation, out: Path) -> dict[str, Any]:
    """Success, its costs, and how true the slots and the skills are. `run` holds the policy."""
    settings, episodes = recipe.evaluation, range(recipe.evaluation.episodes)
    # An environment of the user's may be a robot, or be known to this process alone.
    usual = 1 if settings.env else min(cores(), MOST_WORKERS, len(episodes) // LEAST_SHARE)
    if (workers := settings.workers or usual) > 1:
        assignment = Assignment(run, recipe.model_dump_json(), agent.device.type, out)
        played = list(elsewhere(_play, episodes, assignment, workers))
    else:
        played = here(_play, episodes, agent, settings, out)
    outcomes, costs, skills, obeyed, evidence = zip(*played, strict=True)
    return summarise(outcomes) | {
        "costs": summarise_costs(costs),
        "slots": evidence[0] and summarise_slots(evidence),
        "skills": summarise_skills(agent, skills, list(filter(None, obeyed))),
    }


def _play(player: Player, episode: int) -> Played:
    agent, env, settings = player.agent, player.env, player.settings
    seed, probe = episode_seed(settings, episode), probe_for(agent, env, settings)
    trace = roll_out(agent, env, seed, Intervention(instruction=settings.instruction), probe)
    draw = player.successes.count(trace.about["success"]) < settings.pictures
    player.successes.append(trace.about["success"])
    return Played(
        _keep(trace, episode, player.out, draw),
        costs_of(trace),
        count_skills(trace),
        steer(agent, env, seed) if 4 * episode < settings.episodes else [],
        probe.evidence if probe else None,
    )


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

"""Runs many episodes, leaving a trace of each. An episode that is finished is never run again."""

import hashlib
import json
from pathlib import Path
from typing import Any

from composer.data.dataset import Dataset
from composer.envs.base import Environment, Outcome
from composer.evaluation.costs import costs_of, summarise_costs
from composer.evaluation.episodes import episode_seed, replay, roll_out
from composer.evaluation.found_skill_checks import forced
from composer.evaluation.probe import probe_for, summarise_slots
from composer.evaluation.skill_checks import count_skills, steer, summarise_skills
from composer.evaluation.statistics import summarise
from composer.evaluation.workers import Worker, play_all
from composer.policy.config import WEIGHTS, policy_folder
from composer.recipe.evaluation import Evaluation
from composer.recipe.schema import Reevaluation
from composer.runtime.agent import Agent
from composer.system.atomic import write_whole
from composer.system.console import console, track
from composer.system.folders import UNFINISHED
from composer.trace.page import write_page
from composer.trace.picture import draw_trace
from composer.trace.trace import Intervention, Trace

PLAYED = f"episodes{UNFINISHED}"
"""The folder that holds each finished episode's measurements until the results are written."""
MEASURES = 2
"""Raised whenever those measurements change their form, so that older ones are not used."""
SLOW_PROBE_EVERY = 10
"""True masks cost as much as an image. Where that is slow, only some episodes' are measured."""


def simulate(
    agent: Agent, environment: Environment, run: Path, recipe: Reevaluation, out: Path
) -> dict[str, Any]:
    """Success, its costs, and how true the slots and the skills are. `run` holds the policy."""
    conditions = environment.conditions(recipe.evaluation, recipe.data.root)
    folder = out / PLAYED / _digest(run, recipe, conditions)
    files = [folder / f"{episode}.json" for episode in range(recipe.evaluation.episodes)]
    left = [episode for episode, file in enumerate(files) if not file.exists()]
    if len(left) < len(files):
        console.print(f"{len(files) - len(left)} episodes are done already.")
    for measured in play_all(_play, left, agent, run, recipe, out):
        folder.mkdir(parents=True, exist_ok=True)
        write_whole(files[measured["outcome"]["episode"]], json.dumps(measured))

    played = [json.loads(file.read_bytes()) for file in files]

    def each(name: str) -> list[Any]:
        return [episode[name] for episode in played if episode.get(name)]

    for outcome in each("outcome"):
        if (attempts := environment.attempts(outcome)) != [outcome]:
            outcome["attempts"] = attempts
    results = conditions | summarise(each("outcome"), environment)
    results["costs"] = summarise_costs(each("costs"))
    results["slots"] = summarise_slots(each("slots")) if each("slots") else None
    if each("skills"):
        obeyed = [start for starts in each("forced") for start in starts]
        results["skills"] = summarise_skills(agent, each("skills"), obeyed)
    return results


def _digest(run: Path, recipe: Reevaluation, conditions: dict[str, Any]) -> str:
    """Changes with anything that an episode's outcome depends on."""
    with (policy_folder(run) / WEIGHTS).open("rb") as weights:
        digest = hashlib.file_digest(weights, "sha256")
    unimportant: Any = {"data": True, "evaluation": {"episodes", "workers"}}
    facts = [MEASURES, recipe.model_dump(exclude=unimportant), conditions]
    digest.update(json.dumps(facts).encode())
    return digest.hexdigest()[:16]


def _play(worker: Worker, episode: int) -> dict[str, Any]:
    """Plays one episode, and returns its measurements as plain data."""
    agent, env, settings = worker.agent, worker.env, worker.settings
    seed = episode_seed(settings, episode)
    is_slow = worker.environment.renders_slowly or env.metadata.get("renders_slowly", False)
    is_probed = settings.drop_targets or not (is_slow and episode % SLOW_PROBE_EVERY)
    probe = probe_for(agent, env, settings) if is_probed else None
    said = Intervention(instruction=settings.instruction)
    trace = roll_out(agent, env, seed, said, probe, every_frame=not is_slow)
    measured: dict[str, Any] = {"costs": costs_of(trace), "slots": probe and probe.evidence}
    # Found skills are forced on the frames that decisions saw, so they need no more rendering.
    if agent.policy.spec.vocabulary or not is_slow:
        measured["skills"] = count_skills(trace)
        measured["forced"] = steer(trace, env, seed) if 4 * episode < settings.episodes else []
    if is_slow:
        return measured | {"outcome": _keep(trace, episode, worker.out)}
    draw = worker.successes.count(trace.about["success"]) < settings.pictures
    worker.successes.append(trace.about["success"])
    # Most episodes succeed, and much of a page's size is the frames between its decisions.
    compact = trace.about["success"] and not draw
    return measured | {"outcome": _keep(trace, episode, worker.out, draw, compact)}


def replay_some(agent: Agent, dataset: Dataset, settings: Evaluation, out: Path) -> dict[str, Any]:
    """Traces episodes from all over the dataset, each under the dataset's own number.

    Skills that were found in the data are checked on the same episodes.
    """
    episodes = dataset.sample(min(settings.episodes, settings.recorded))
    intervention = Intervention(instruction=settings.instruction)
    outcomes: list[Outcome] = []
    counts, obeyed = [], []
    for episode in track(episodes, "Tracing", len(episodes)):
        number = episode.span.number
        try:
            trace = replay(agent, episode, episode_seed(settings, number), intervention)
        except ValueError as error:
            console.print(f"Warning: episode {number} is not traced. {error}")
            continue
        outcomes.append(_keep(trace, number, out, draw=len(outcomes) < settings.pictures))
        if agent.policy.spec.vocabulary:
            counts.append(count_skills(trace))
            obeyed += forced(trace)
    skills = {"skills": summarise_skills(agent, counts, obeyed)} if counts else {}
    return {"recorded_episodes": outcomes} | skills


def saved(trace: Trace, episode: int, out: Path) -> Outcome:
    """Writes an episode's trace, and returns its entry in the results."""
    stem = trace_stem(episode)
    trace.save(out / stem)
    said = "; ".join(dict.fromkeys(moment.observation["instruction"] for moment in trace.moments))
    outcome = {"episode": episode, **trace.about, "instruction": said, "steps": len(trace.moments)}
    return outcome | {"trace": f"{stem}.jsonl"}


def trace_stem(episode: int) -> str:
    return f"traces/episode_{episode:04d}"


def _keep(
    trace: Trace, episode: int, out: Path, draw: bool = False, compact: bool = False
) -> Outcome:
    """Saves a trace and its page, with a picture if `draw`."""
    outcome, stem = saved(trace, episode, out), trace_stem(episode)
    if draw:
        outcome["picture"] = f"{stem}.png"
        draw_trace(trace, out / outcome["picture"])
    outcome["page"] = f"{stem}.html"
    write_page({f"Episode {episode}": trace}, out / outcome["page"], compact)
    return outcome

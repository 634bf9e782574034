"""CALVIN's long-horizon protocol, spread over processes. A finished chain is never run again."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from statistics import mean
from typing import Any

from scipy.stats import sem

from composer.atomic import write_whole
from composer.checkpoint import WEIGHTS
from composer.console import console
from composer.envs.calvin.chains import LENGTH
from composer.envs.calvin.likeness import rendering_warnings
from composer.envs.calvin.sentences import sentences_for
from composer.envs.calvin.simulator import RENDERER, commit
from composer.evaluation.costs import costs_of, summarise_costs
from composer.evaluation.episodes import episode_seed, roll_out
from composer.evaluation.probe import probe_for, summarise_slots
from composer.evaluation.rollouts import saved, trace_stem
from composer.evaluation.statistics import Outcome, success_rate, summarise
from composer.evaluation.workers import Assignment, Player, elsewhere
from composer.recipe.schema import Reevaluation
from composer.stored import read_stored
from composer.trace.trace import Intervention

PROBE_EVERY = 10
"""True masks cost as much as an image, so only every tenth chain's slots are measured."""


def run_chains(run: Path, settings: Reevaluation, device: str, out: Path) -> dict[str, Any]:
    evaluation = settings.evaluation
    sentences = sentences_for(evaluation.split, evaluation.sentences, settings.data.root)
    warnings = rendering_warnings(settings.data.root)
    conditions = _conditions(run, settings, sentences.by_task)
    files = [out / f"{trace_stem(number)}.json" for number in range(evaluation.episodes)]
    left = [
        number
        for number, file in enumerate(files)
        if not file.exists() or json.loads(file.read_bytes())["conditions"] != conditions
    ]
    if len(left) < len(files):
        console.print(f"{len(files) - len(left)} chains are done already.")
    if left:
        assignment = Assignment(run, settings.model_dump_json(), device, out)
        for outcome in elsewhere(_run_chain, left, assignment, evaluation.workers):
            write_whole(files[outcome["episode"]], json.dumps(outcome | {"conditions": conditions}))
    outcomes = [json.loads(file.read_bytes()) for file in files]
    costs = [outcome.pop("costs") for outcome in outcomes]
    evidence = [found for outcome in outcomes if (found := outcome.pop("evidence"))]
    return score(outcomes) | {
        "slots": summarise_slots(evidence) if evidence else None,
        "costs": summarise_costs(costs),
        "sentences": sentences.source,
        "renderer": RENDERER,
        "warnings": warnings,
        "simulator_commit": commit(),
    }


def score(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """A chain is a success if all its tasks are. A task counts only where it was reached."""
    lengths = [outcome["measures"]["length"] for outcome in outcomes]
    attempts = [
        {"kind": task, "success": place < length}
        for outcome, length in zip(outcomes, lengths, strict=True)
        for place, task in enumerate(outcome["task"].split()[: length + 1])
    ]
    average, error = mean(lengths), 1.96 * float(sem(lengths)) if len(lengths) > 1 else LENGTH
    return success_rate(outcomes) | {
        "average_length": average,
        "length_interval": [max(0, average - error), min(LENGTH, average + error)],
        "rates": [mean(length > done for length in lengths) for done in range(LENGTH)],
        "measures": {"length": average},
        "per_task": summarise(attempts)["per_task"],
        "per_episode": list(outcomes),
    }


def _conditions(run: Path, settings: Reevaluation, sentences: dict[str, str]) -> str:
    """Changes with anything that a chain's outcome depends on."""
    with (read_stored(run).folder / WEIGHTS).open("rb") as weights:
        digest = hashlib.file_digest(weights, "sha256")
    unimportant = {"data": True, "evaluation": {"episodes", "workers", "sentences"}}
    facts = [settings.model_dump(exclude=unimportant), sentences, commit()]  # type: ignore[arg-type]
    digest.update(json.dumps(facts).encode())
    return digest.hexdigest()[:16]


def _run_chain(player: Player, number: int) -> Outcome:
    agent, env, settings = player.agent, player.env, player.settings
    seed, said = episode_seed(settings, number), Intervention(instruction=settings.instruction)
    probe = None if number % PROBE_EVERY else probe_for(agent, env, settings)
    trace = roll_out(agent, env, seed, said, probe, every_frame=False)
    found = {"costs": costs_of(trace), "evidence": probe and probe.evidence}
    return saved(trace, number, player.out) | found

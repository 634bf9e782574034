"""Evaluates a policy in the way that its data allows, and publishes the results."""

import json
import shutil
from importlib.metadata import version
from pathlib import Path
from typing import Any

from composer.data.dataset import Dataset
from composer.diagnosis.digest import read_digest
from composer.diagnosis.failures import closing_words, diagnose
from composer.envs.catalogue import rollout_environment
from composer.evaluation.episodes import open_recordings
from composer.evaluation.offline import measure_offline, unmeasured
from composer.evaluation.rollouts import PLAYED, replay_some, simulate
from composer.policy.weights import load_policy
from composer.recipe.schema import Reevaluation
from composer.runtime.agent import Agent
from composer.system.atomic import write_whole
from composer.system.console import console
from composer.system.devices import one_thread
from composer.trace.report import write_report

PATHS = "paths.png"
LIBRARIES = (
    "policy-composer",
    "torch",
    "lightning",
    "gymnasium",
    "open-clip-torch",
    "timm",
    "transformers",
)


def evaluate(
    agent: Agent, run: Path, recipe: Reevaluation, dataset: Dataset | None, out: Path
) -> dict[str, Any]:
    """`run` holds the agent's saved policy. `dataset` is traced where there is no simulator."""
    spec, settings = agent.policy.spec, recipe.evaluation
    results: dict[str, Any] = {
        "data": spec.data,
        "episodes": 0,
        "success": None,
        "interval": None,
        "per_task": {},
        "per_episode": [],
        "seeds": {"evaluation": settings.seed},
        "evaluation": settings.model_dump(),
        "head": agent.policy.model.head.model_dump(),
        "execution": agent.policy.model.execution.model_dump(),
        "versions": {name: version(name) for name in LIBRARIES},
    }
    environment = rollout_environment(spec.simulator, settings)
    if not settings.episodes:
        results["note"] = "No success rate: evaluation.episodes is 0."
    elif environment:
        digest = read_digest(run, spec)  # First, so that a damaged one costs no rollouts.
        results |= simulate(agent, environment, run, recipe, out)
        results |= diagnose(results["per_episode"], spec, digest, out, out)
        results["remarks"] = environment.remarks(results)
        results["versions"] |= {name: version(name) for name in environment.libraries}
        environment.draw_paths({agent.policy.model.head.kind: {"": (out, results)}}, out / PATHS)
        if (out / PATHS).exists():
            results["paths"] = PATHS
    else:
        assert dataset is not None
        held_out = dataset.held_out()
        results |= replay_some(agent, held_out or dataset, settings, out)
        results["note"] = (
            "No success rate: no simulator is installed for this data, or named in evaluation.env. "
            f"The traces are over recorded {'validation' if held_out else 'training'} episodes."
        )
    if dataset is not None and recipe.data.root:
        results["offline"] = _offline(agent, dataset, settings.seed)
    return results


def _offline(agent: Agent, dataset: Dataset, seed: int) -> dict[str, Any]:
    """Training never read the held-out episodes, and a fault in one must not cost the run."""
    try:
        with one_thread():
            return measure_offline(agent, dataset, seed)
    except ValueError as error:
        return unmeasured(f"A held-out episode cannot be used, so there is no verdict. {error}")


def evaluate_saved(run: Path, settings: Reevaluation, out: Path, device: str) -> None:
    agent = Agent(*load_policy(run, settings.model), device, settings.evaluation.candidates)
    dataset = None
    if not rollout_environment(agent.policy.spec.simulator, settings.evaluation):
        dataset = open_recordings(agent, settings.data.root, settings.data)
    results = evaluate(agent, run, settings, dataset, out)
    publish(results | {"run": agent.policy.run_name}, out)


def publish(results: dict[str, Any], out: Path) -> None:
    """Writes `results.json` and the report, and prints a summary."""
    out.mkdir(parents=True, exist_ok=True)
    write_report({out: results}, out / "report.html")
    # Last, since a run counts as finished once this file is there.
    write_whole(out / "results.json", json.dumps(results, indent=2))
    shutil.rmtree(out / PLAYED, ignore_errors=True)

    console.print(f"\nData: {results['data']}")
    if results["success"] is None:
        console.print(results["note"])
    else:
        for name, rate in [*results["per_task"].items(), ("Success", results)]:
            low, high = rate["interval"]
            console.print(
                f"  {name:<24}{rate['success']:>7.1%} of {rate['episodes']:<4} "
                f"(95% interval {low:.1%} to {high:.1%})"
            )
        for remark in results["remarks"]:
            console.print(f"  {remark}")
        for name, value in results["measures"].items():
            console.print(f"  Mean {name}: {value:.3f}")
    for sentence in closing_words(results):
        console.print(sentence)
    offline = results.get("offline")
    if offline and (offline["error"] or results["success"] is None):
        console.print("\n".join(offline["verdict"]))
    for warning in results.get("warnings", []):
        console.print(f"Warning: {warning}")
    console.print(f"\nReport   {out / 'report.html'}\nResults  {out / 'results.json'}")
    if "paths" in results:
        console.print(f"Paths    {out / PATHS}")
    if (out / "traces").exists():
        console.print(f"Traces   {out / 'traces'}")

"""Evaluates a policy, and writes `results.json`, the traces and the report."""

import json
import os
from importlib.metadata import version
from pathlib import Path
from typing import Any

from composer.atomic import write_whole
from composer.checkpoint import load_policy
from composer.console import console
from composer.data.dataset import Dataset
from composer.envs.catalogue import CALVIN, OBSTACLE, SIMULATORS, at_hand
from composer.evaluation.episodes import open_recordings
from composer.evaluation.long_horizon import run_chains
from composer.evaluation.paths import PATHS, draw_paths
from composer.evaluation.rollouts import replay_some, simulate
from composer.recipe.schema import Reevaluation
from composer.runtime import Agent
from composer.trace.report import write_report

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
    simulator = at_hand(spec.simulator, settings)
    if not settings.episodes:
        results["note"] = "No success rate: evaluation.episodes is 0."
    elif simulator:
        results["simulator"] = settings.env.id if settings.env else simulator
        if simulator == CALVIN:
            results |= run_chains(run, recipe, agent.device.type, out)
        else:
            results |= simulate(agent, run, recipe, out)
        libraries = SIMULATORS[simulator].libraries
        results["versions"] |= {name: version(name) for name in libraries}
        if "mujoco" in libraries:
            results["renderer"] = os.environ.get("MUJOCO_GL", "default")
        if simulator == OBSTACLE:
            results["paths"] = PATHS
            draw_paths({agent.policy.model.head.kind: {"": (out, results)}}, out / PATHS)
    else:
        assert dataset is not None
        held_out = dataset.held_out()
        results["recorded_episodes"] = replay_some(agent, held_out or dataset, settings, out)
        results["note"] = (
            "No success rate: no simulator is installed for this data, or named in evaluation.env. "
            f"The traces are over recorded {'validation' if held_out else 'training'} episodes."
        )
    return results


def evaluate_saved(run: Path, settings: Reevaluation, out: Path, device: str) -> None:
    agent = Agent(*load_policy(run, settings.model), device, settings.evaluation.candidates)
    dataset = None
    if not at_hand(agent.policy.spec.simulator, settings.evaluation):
        dataset = open_recordings(agent, settings.data.root, settings.data)
    publish(evaluate(agent, run, settings, dataset, out), out)


def publish(results: dict[str, Any], out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    write_report({out: results}, out / "report.html")
    # Last, since a run counts as finished once this file is there.
    write_whole(out / "results.json", json.dumps(results, indent=2))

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
        if "rates" in results:
            rates = ", ".join(f"{rate:.1%}" for rate in results["rates"])
            console.print(f"  Chains with 1 to 5 tasks done: {rates}")
            console.print(f"  Sentences: {results['sentences']}")
        for name, value in results["measures"].items():
            console.print(f"  Mean {name}: {value:.3f}")
    for warning in results.get("warnings", []):
        console.print(f"Warning: {warning}")
    console.print(f"\nReport   {out / 'report.html'}\nResults  {out / 'results.json'}")
    if "paths" in results:
        console.print(f"Paths    {out / PATHS}")
    if (out / "traces").exists():
        console.print(f"Traces   {out / 'traces'}")

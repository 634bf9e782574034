"""Evaluates a policy in the way that its data allows."""

import os
from importlib.metadata import version
from pathlib import Path
from typing import Any

from composer.checkpoint import load_policy
from composer.data.dataset import Dataset
from composer.envs.catalogue import CALVIN, OBSTACLE, SIMULATORS, at_hand
from composer.evaluation.episodes import open_recordings
from composer.evaluation.long_horizon import run_chains
from composer.evaluation.paths import PATHS, draw_paths
from composer.evaluation.publishing import publish
from composer.evaluation.rollouts import replay_some, simulate
from composer.recipe.schema import Reevaluation
from composer.runtime import Agent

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

"""Chooses among a stage's last checkpoints by rolling them out. Loss says little about success."""

from pathlib import Path
from typing import Any

from composer.envs.base import Environment
from composer.evaluation.episodes import roll_out
from composer.evaluation.statistics import success_rate
from composer.recipe.evaluation import Evaluation
from composer.recipe.schema import Recipe
from composer.recipe.stages import Stage
from composer.runtime.agent import Agent
from composer.system.console import console, track
from composer.training.checkpoints import load_trained_parts, read_checkpoint
from composer.training.trainer import Training

FIRST_SEED = 2**53
"""The first episode's seed. It lies beyond those of every `evaluation.seed`."""


def choose_checkpoint(
    training: Training, agent: Agent, environment: Environment
) -> dict[str, Any] | None:
    """Loads the checkpoint with the most successes, and returns what was tried, if anything was.

    Ties go to the latest.
    """
    for job in training.jobs()[-1:]:
        # A stage that was trained under other `checkpoint` settings may have kept fewer.
        kept = {step: path for step, path in training.candidates(job).items() if path.exists()}
        if len(kept) > 1:
            return _best(agent, environment, job.stage, kept, training.recipe)
    return None


def _best(
    agent: Agent, environment: Environment, stage: Stage, kept: dict[int, Path], recipe: Recipe
) -> dict[str, Any]:
    episodes, tried = recipe.checkpoint.episodes, []
    seeds = range(FIRST_SEED, FIRST_SEED + episodes)
    with environment.make(
        agent.policy.spec, Evaluation(split="tune", env=recipe.evaluation.env)
    ) as env:
        for step, path in kept.items():
            load_trained_parts(agent.policy, stage, read_checkpoint(path))
            starts = track(seeds, f"Trying step {step}", episodes)
            rate = success_rate(
                [roll_out(agent, env, seed, every_frame=False).about for seed in starts]
            )
            console.print(f"Step {step} succeeds in {rate['success']:.1%} of {episodes}.")
            tried.append({"step": step, **rate})
    choice = choice_among(tried)
    load_trained_parts(agent.policy, stage, read_checkpoint(kept[choice["step"]]))
    console.print(f"The policy is that of step {choice['step']}.")
    return choice


def choice_among(tried: list[dict[str, Any]]) -> dict[str, Any]:
    """The results' `checkpoint`: the step with the most successes, or the latest such."""
    best = max(tried, key=lambda entry: (entry["success"], entry["step"]))["step"]
    return {"step": best, "tried": tried, "split": "tune", "first_seed": FIRST_SEED}

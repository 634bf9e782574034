"""Where training curves go: always to TensorBoard, and to Weights & Biases if the recipe asks."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from composer.recipe.schema import Recipe
from composer.system.errors import InputError
from composer.system.installation import pip_install

if TYPE_CHECKING:
    from lightning.pytorch.loggers import Logger

SUMMARY = ("success", "episodes", "offline", "slots", "costs", "training_seconds")
"""The keys of `results.json` that Weights & Biases gets."""


def stage_loggers(recipe: Recipe, run: Path, stage: str) -> list["Logger"]:
    from lightning.pytorch.loggers import TensorBoardLogger, WandbLogger

    loggers: list[Logger] = [TensorBoardLogger(run / "curves", stage, "", default_hp_metric=False)]
    if recipe.wandb.project:
        import wandb

        if wandb.run:  # Only the first process has one.
            loggers.append(WandbLogger(experiment=wandb.run, prefix=stage))
            # Each stage counts its steps from 0.
            wandb.run.define_metric(f"{stage}-*", step_metric="trainer/global_step")
    return loggers


def require_wandb(recipe: Recipe) -> None:
    # Its own folder of logs, which has no origin, must not pass for the package.
    if recipe.wandb.project and not getattr(find_spec("wandb"), "origin", None):
        raise InputError(f"wandb.project needs the package wandb. {pip_install('wandb')}")


@contextmanager
def wandb_run(recipe: Recipe, out: Path, is_rank_zero: bool = True) -> Iterator[None]:
    """One run there for all stages and the results. One that the caller has begun is left open."""
    if not (recipe.wandb.project and is_rank_zero):
        yield
        return
    import wandb

    callers, config = wandb.run, recipe.model_dump()
    try:
        run = callers or wandb.init(project=recipe.wandb.project, name=out.name, config=config)
    except wandb.Error as error:
        raise InputError(
            f"Weights & Biases did not start ({error}). Run wandb login, or set WANDB_MODE=offline."
        ) from error
    exit_code = 1
    try:
        yield
        results = json.loads((out / "results.json").read_bytes())
        run.summary.update({key: results[key] for key in SUMMARY if results.get(key) is not None})
        exit_code = 0
    finally:
        if not callers:
            run.finish(exit_code)

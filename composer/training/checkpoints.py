"""A stage's checkpoint: its name, and the callback that keeps it."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import lightning

from composer.recipe.schema import WORLD_LOSSES, Recipe, Stage


def stage_key(recipe: Recipe, stage: Stage, earlier: str) -> str:
    """Equal for two stages exactly when they would train the same, so that runs can share one.

    `earlier` is the key of the stage before, or for the first stage, of the data.
    """
    facts = [world_key(recipe, earlier), recipe.hardware.precision, stage.model_dump()]
    if not stage.losses.weights.keys() <= WORLD_LOSSES:
        facts += [recipe.model.model_dump(), recipe.skill_names]
    return _digest(facts)


def world_key(recipe: Recipe, earlier: str) -> str:
    """Stands for the encoder and the world model as the stage `earlier` left them."""
    return _digest([earlier, recipe.seed, recipe.model_dump(include={"encoder", "world"})])


def _digest(facts: list[Any]) -> str:
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:10]


class Keeper(lightning.Callback):
    """Advances the progress bar and keeps the stage's latest checkpoint."""

    def __init__(self, path: Path, every: int, advance: Callable[[int], None]) -> None:
        self.path, self.every, self.advance = path, every, advance

    def on_train_batch_end(self, trainer: lightning.Trainer, *_: Any) -> None:
        self.advance(1)
        if trainer.global_step % self.every == 0 or trainer.global_step == trainer.max_steps:
            unfinished = self.path.with_suffix(".unfinished")
            trainer.save_checkpoint(unfinished, weights_only=False)
            unfinished.replace(self.path)

"""A stage's checkpoint: its name, and the callback that keeps it."""

import hashlib
import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import lightning
import torch

from composer.policy import Policy
from composer.recipe.schema import WORLD_LOSSES, Checkpoint, Recipe, Stage

ONLY_IN_ACTING: Any = {
    "execution": {"ensemble", "noise", "magnify", "delay", "join", "glance"},
    "head": {"steps", "sampler", "spread"},
}


def stage_key(recipe: Recipe, stage: Stage, earlier: str) -> str:
    """Equal for two stages exactly when they would train the same, so that runs can share one.

    `earlier` is the key of the stage before, or for the first stage, of the data.
    """
    facts = [world_key(recipe, earlier), recipe.hardware.precision, stage.model_dump()]
    if not stage.losses.weights.keys() <= WORLD_LOSSES:
        facts += [
            recipe.model.model_dump(exclude=ONLY_IN_ACTING),
            recipe.augmentation.model_dump(),
            recipe.skill_names,
        ]
    return _digest(facts)


def world_key(recipe: Recipe, earlier: str) -> str:
    """Stands for the encoder and the world model as the stage `earlier` left them."""
    encoder = recipe.encoder.model_dump(exclude={"readout", "views"})
    return _digest([earlier, recipe.seed, encoder, recipe.world.model_dump()])


def _digest(facts: list[Any]) -> str:
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:10]


def read_checkpoint(path: Path) -> dict[str, Any]:
    return torch.load(path, "cpu", weights_only=True)


def load_trained_parts(policy: Policy, stage: Stage, checkpoint: dict[str, Any]) -> None:
    """The other parts may be of another kind in the run that left this checkpoint."""
    trained = [module for part in stage.train for module in policy.parts()[part]]
    for name, module in policy.named_children():
        if module in trained:
            prefix, state = f"policy.{name}.", checkpoint["state_dict"]
            module.load_state_dict(
                {k.removeprefix(prefix): v for k, v in state.items() if k.startswith(prefix)}
            )


def copy_checkpoint(source: Path, target: Path) -> None:
    unfinished = target.with_suffix(".unfinished")
    shutil.copyfile(source, unfinished)
    unfinished.replace(target)


def candidates(latest: Path, steps: int, settings: Checkpoint) -> dict[int, Path]:
    """Where a stage keeps its last `best_of` checkpoints, by their step."""
    earlier = range(settings.every_steps, steps, settings.every_steps)
    paths = {step: latest.with_suffix(f".{step}.ckpt") for step in earlier} | {steps: latest}
    return dict(list(paths.items())[-settings.best_of :])


class Keeper(lightning.Callback):
    """Advances the progress bar, and keeps the stage's latest checkpoint and those in `kept`."""

    def __init__(
        self, path: Path, every: int, kept: dict[int, Path], advance: Callable[[int], None]
    ) -> None:
        self.path, self.every, self.kept, self.advance = path, every, kept, advance

    def on_train_batch_end(self, trainer: lightning.Trainer, *_: Any) -> None:
        self.advance(1)
        step = trainer.global_step
        if step % self.every == 0 or step == trainer.max_steps:
            unfinished = self.path.with_suffix(".unfinished")
            trainer.save_checkpoint(unfinished, weights_only=False)
            if self.kept.get(step, self.path) != self.path:
                copy_checkpoint(unfinished, self.kept[step])
            unfinished.replace(self.path)

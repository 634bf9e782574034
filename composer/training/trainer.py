"""Runs a recipe's stages in order, each under a fresh Lightning Trainer."""

import logging
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import lightning
import numpy as np
import torch
from lightning.pytorch.callbacks import WeightAveraging
from lightning.pytorch.loggers import TensorBoardLogger
from torch import Tensor

from composer.console import console, progress_bar
from composer.data.cache import FrameCache
from composer.policy import Policy
from composer.recipe.schema import Recipe, Stage
from composer.training.batches import Batches, Sentences, encode_slots
from composer.training.hardware import keep_freed_memory, uses_bf16
from composer.training.stage import StageModule, batch_loader

History = list[dict[str, float]]

PRIMING_FRAMES = 255


@dataclass
class Training:
    recipe: Recipe
    policy: Policy
    frames: FrameCache
    sentences: Sentences
    run: Path
    device: torch.device

    def fit(self) -> dict[str, History]:
        """Trains the policy in place, going on from any checkpoints in the run folder."""
        keep_freed_memory()
        self._prime()
        histories = {}
        for index, (name, stage) in enumerate(self.recipe.stages.items()):
            if reason := self._reason_to_skip(stage):
                console.print(f"Stage {name} is skipped: {reason}.")
            else:
                histories[name] = self._fit_stage(name, stage, [self.recipe.seed, index])
        return histories

    def _prime(self) -> None:
        policy, frames = self.policy, self.frames
        for name, scaling, values in (
            ("state", policy.state_scaling, frames.state),
            ("action", policy.action_scaling, frames.action),
        ):
            if constant := scaling.fit(values):
                console.print(f"Warning: {name} columns {constant} are constant, so are not scaled.")
        if policy.world is not None:
            rows = np.linspace(0, len(frames) - 1, PRIMING_FRAMES).astype(int)
            images = torch.from_numpy(frames.images(policy.spec.scene_camera, rows))
            policy.world.background.prime(images, policy.world.coverage)

    def _reason_to_skip(self, stage: Stage) -> str | None:
        if not stage.steps:
            return "it has 0 steps"
        parts = self.policy.parts()
        has_weights = any(list(m.parameters()) for part in stage.train for m in parts[part])
        has_losses = self.policy.world is not None or stage.losses.weights.keys() & {"action", "skill"}
        if not (has_weights and has_losses):
            return f"it has nothing to train with selector.kind={self.recipe.selector.kind}"
        return None

    def _fit_stage(self, name: str, stage: Stage, seed: list[int]) -> History:
        checkpoint = self.run / "checkpoints" / f"{name}.ckpt"
        module = StageModule(self.policy, stage, seed)
        saved = torch.load(checkpoint, "cpu", weights_only=True) if checkpoint.exists() else {}
        done = saved.get("global_step", 0)
        if done >= stage.steps:
            console.print(f"Stage {name} was finished before.")
            module.load_state_dict(saved["state_dict"])
            return saved["history"]

        with tempfile.TemporaryDirectory(prefix=".slots-", dir=self.run) as scratch:
            slots = None
            if self._slots_are_worth_keeping(stage):
                slots = Path(scratch, "slots.npy")
                encode_slots(self.policy, self.frames, slots, self.device)
            batches = Batches(self.policy, stage, self.frames, self.sentences, seed, slots)
            with progress_bar(f"Stage {name}", stage.steps, done) as advance, warnings.catch_warnings():
                # These advise on choices that are deliberate here, such as frozen parts in eval mode.
                warnings.filterwarnings("ignore", module="lightning")
                keeper = _Keeper(checkpoint, self.recipe.checkpoint.every_steps, advance)
                trainer = self._trainer(name, stage, keeper)
                loader = batch_loader(batches, trainer, self.recipe.hardware.workers)
                trainer.fit(module.train(), loader, ckpt_path=checkpoint if saved else None, weights_only=True)
        return module.history

    def _slots_are_worth_keeping(self, stage: Stage) -> bool:
        frozen = self.policy.world is not None and not {"encoder", "world"} & set(stage.train)
        return frozen and stage.steps * stage.batch_size > len(self.frames)

    def _trainer(self, name: str, stage: Stage, keeper: lightning.Callback) -> lightning.Trainer:
        for chatty in ("lightning.pytorch", "lightning.fabric"):
            logging.getLogger(chatty).setLevel(logging.ERROR)
        # The average is updated first, so that a checkpoint holds this step's.
        averaging = [WeightAveraging(multi_avg_fn=_ramped_average(stage.ema))] if stage.ema else []
        return lightning.Trainer(
            accelerator=self.device.type,
            devices=1,
            precision="bf16-mixed" if uses_bf16(self.recipe.hardware, self.device) else "32-true",
            max_steps=stage.steps,
            logger=TensorBoardLogger(self.run / "curves", name, version="", default_hp_metric=False),
            callbacks=[*averaging, keeper],
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )


class _Keeper(lightning.Callback):
    """Advances the progress bar and keeps the stage's latest checkpoint."""

    def __init__(self, path: Path, every: int, advance: Callable[[int], None]) -> None:
        self.path, self.every, self.advance = path, every, advance

    def on_train_batch_end(self, trainer: lightning.Trainer, *_: Any) -> None:
        self.advance(1)
        if trainer.global_step % self.every == 0 or trainer.global_step == trainer.max_steps:
            unfinished = self.path.with_suffix(".unfinished")
            trainer.save_checkpoint(unfinished, weights_only=False)
            unfinished.replace(self.path)


def _ramped_average(decay: float) -> Callable[[list[Tensor], list[Tensor], Tensor], None]:
    """The decay starts low, or a short stage would keep its starting weights."""

    def update(average: list[Tensor], current: list[Tensor], updates: Tensor) -> None:
        if average[0].is_floating_point():
            torch._foreach_lerp_(average, current, 1 - min(decay, (1 + int(updates)) / (10 + int(updates))))

    return update

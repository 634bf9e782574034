"""Runs one stage under a fresh Lightning Trainer, from its checkpoint if it has one."""

import logging
import warnings
import zlib
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import lightning
import torch
import torch.utils.deterministic
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.strategies import DDPStrategy

from composer.recipe.schema import Recipe
from composer.recipe.stages import Stage
from composer.system.console import console, progress_bar
from composer.system.devices import uses_bf16
from composer.training.callbacks import CheckpointCallback, RampedEMA
from composer.training.checkpoints import CheckpointFiles, load_trained_parts, read_checkpoint
from composer.training.compilation import compiled
from composer.training.curves import stage_loggers
from composer.training.distributed import DistributedContext
from composer.training.stage import StageModule

History = list[dict[str, float]]


def stage_seed(recipe: Recipe, name: str) -> list[int]:
    return [recipe.seed, zlib.crc32(name.encode())]


def last_good(checkpoint: Path) -> str:
    return f"The last good checkpoint is {checkpoint}. " * checkpoint.exists()


@dataclass
class Fitter:
    recipe: Recipe
    run: Path
    device: torch.device
    context: DistributedContext

    def fit(
        self,
        name: str,
        module: StageModule,
        loader_from: Callable[[int], Iterable],
        checkpoint: Path,
        kept: dict[int, Path],
    ) -> History:
        """`loader_from` gives the batches from a step on. `kept` are checkpoints that stay."""
        stage, saved = module.stage, read_checkpoint(checkpoint) if checkpoint.exists() else {}
        done = saved.get("global_step", 0)
        if done >= stage.steps:
            console.print(f"Stage {name} is trained already, and is reused.")
            load_trained_parts(module.policy, stage, saved)
            return saved["history"]

        del saved  # Lightning reads it again, and it may take gigabytes.
        loader = loader_from(done)
        with (
            progress_bar(f"Stage {name}", stage.steps, done) as advance,
            compiled(module.policy) if self.recipe.hardware.compile else nullcontext(),
            warnings.catch_warnings(),
        ):
            # These advise on choices that are deliberate here, such as frozen parts in eval mode.
            warnings.filterwarnings("ignore", module="lightning")
            every = self.recipe.checkpoint.every_steps
            saver = CheckpointCallback(checkpoint, every, kept, advance, self.context)
            try:
                self._trainer(name, stage, saver).fit(
                    module, loader, ckpt_path=checkpoint if done else None, weights_only=True
                )
            except FloatingPointError as error:
                raise FloatingPointError(
                    f"in stage {name}, {error}. {last_good(checkpoint)}"
                    f"Lower stages.{name}.optimizer.lr, and start a new run."
                ) from None
        return module.history

    def _trainer(self, name: str, stage: Stage, saver: lightning.Callback) -> lightning.Trainer:
        for chatty in ("lightning.pytorch", "lightning.fabric"):
            logging.getLogger(chatty).setLevel(logging.ERROR)
        # The average is updated first, so that a checkpoint holds this step's.
        averaging = [RampedEMA(stage.ema, self.device)] if stage.ema else []
        # Deterministic mode would spend time on marking memory that no one reads.
        torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
        context, bf16 = self.context, uses_bf16(self.recipe.hardware.precision, self.device)
        # A part that trains may hold weights that none of the stage's losses reach.
        ddp = DDPStrategy(find_unused_parameters=True, broadcast_buffers=False)
        return lightning.Trainer(
            accelerator=self.device.type,
            devices=context.size // context.machines,
            num_nodes=context.machines,
            strategy=ddp if context.size > 1 else "auto",
            plugins=[context.cluster or LightningEnvironment(), CheckpointFiles()],
            use_distributed_sampler=False,
            benchmark=self.device.type == "cuda",
            # Threads would otherwise add up some gradients in any order, and no run would repeat.
            deterministic=self.device.type == "cpu",
            precision="bf16-mixed" if bf16 else "32-true",
            max_steps=stage.steps,
            logger=stage_loggers(self.recipe, self.run, name),
            callbacks=[*averaging, saver],
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )

"""Saves a stage as it goes, and before a signal ends it."""

import signal
import sys
from collections.abc import Callable
from pathlib import Path
from threading import current_thread, main_thread
from typing import Any

import lightning
import torch

from composer.system.console import console
from composer.training.checkpoints import copy_checkpoint
from composer.training.distributed import DistributedContext

SIGNALS = (signal.SIGINT, signal.SIGTERM)


class CheckpointCallback(lightning.Callback):
    """Advances the progress bar, and keeps the stage's latest checkpoint and those in `kept`."""

    def __init__(
        self,
        path: Path,
        every: int,
        kept: dict[int, Path],
        advance: Callable[[int], None],
        context: DistributedContext,
    ) -> None:
        self.path, self.every, self.kept, self.advance, self.context = (
            path,
            every,
            kept,
            advance,
            context,
        )
        self.received = 0

    def on_train_start(self, *_: Any) -> None:
        # Lightning's own handlers do not save. It puts back the earlier ones when the fit ends.
        if current_thread() is main_thread():
            for number in SIGNALS:
                signal.signal(number, self._note)

    def on_train_batch_end(self, trainer: lightning.Trainer, module: Any, *_: Any) -> None:
        self.advance(1)
        step, received = trainer.global_step, max(self.context.all_gather(self.received))
        if received or step % self.every == 0 or step == trainer.max_steps:
            if not torch.stack([weight.isfinite().all() for weight in module.parameters()]).all():
                raise FloatingPointError(f"a weight is not finite after step {step}")
            # The kept one first: a run that resumes from the latest would not come back for it.
            trainer.save_checkpoint(first := self.kept.get(step, self.path), weights_only=False)
            if first != self.path and self.context.is_rank_zero:
                copy_checkpoint(first, self.path)
        if received:
            console.print(f"Stopped, and saved at step {step}. Add --resume to go on.")
            sys.exit(128 + received)

    def on_train_end(self, *_: Any) -> None:
        if received := max(self.context.all_gather(self.received)):  # It came during the last save.
            sys.exit(128 + received)

    def _note(self, number: int, _: object) -> None:
        self.received = number

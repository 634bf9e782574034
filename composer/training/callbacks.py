"""Lightning callbacks: the moving average of the weights (EMA), and checkpoints."""

import signal
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from threading import current_thread, main_thread
from typing import Any

import lightning
import torch
from lightning.pytorch.callbacks import WeightAveraging
from torch.optim.swa_utils import get_ema_multi_avg_fn

from composer.system.console import console
from composer.training.checkpoints import copy_checkpoint
from composer.training.distributed import DistributedContext

SIGNALS = (signal.SIGINT, signal.SIGTERM)


class RampedEMA(WeightAveraging):
    """An exponential moving average whose decay starts low, so that a short stage moves it.

    The average lives on the training device. Its parent's update reads a step count back from
    that device at every step, which makes the host wait. This one takes the trainer's count.
    """

    state_key = "WeightAveraging"  # The name under which checkpoints hold its state.

    def __init__(self, decay: float, device: torch.device) -> None:
        super().__init__(device)
        self.decay = decay

    @torch.no_grad()
    def on_train_batch_end(self, trainer: lightning.Trainer, module: Any, *_: Any) -> None:  # type: ignore[override]
        assert self._average_model is not None
        average, updates = self._average_model, trainer.global_step - 1
        kept, current = ([*m.parameters(), *m.buffers()] for m in (average.module, module))
        if updates:
            kept, current = ([t for t in both if t.is_floating_point()] for both in (kept, current))
            ramp = (1 + updates) / (10 + updates)
            get_ema_multi_avg_fn(min(self.decay, ramp))(kept, current, updates)
        else:
            for target, source in zip(kept, current, strict=True):
                target.copy_(source)
        average.n_averaged += 1


@dataclass(eq=False)
class CheckpointCallback(lightning.Callback):
    """Saves a stage at intervals, at its end and before a signal stops it.

    Lightning's `ModelCheckpoint` cannot finish the step under way and then save in all processes.
    """

    path: Path
    """Of the latest checkpoint."""
    every: int
    kept: dict[int, Path]
    """Where to keep the checkpoints of some steps for good."""
    advance: Callable[[int], None]
    """Moves the progress bar."""
    context: DistributedContext
    received: int = 0
    """The number of the signal that has asked this process to stop, if any."""

    def on_train_start(self, *_: Any) -> None:
        # Lightning's own handlers do not save. It puts back the earlier ones when the fit ends.
        if current_thread() is main_thread():
            for number in SIGNALS:
                signal.signal(number, self._note)

    def on_train_batch_end(self, trainer: lightning.Trainer, module: Any, *_: Any) -> None:
        self.advance(1)
        step, received = trainer.global_step, max(self.context.all_gather(self.received))
        if received or step % self.every == 0 or step == trainer.max_steps:
            module.require_finite_steps()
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

"""The trainer's DataLoader, with worker processes where there are cores for them."""

import shutil
import signal
from itertools import count
from pathlib import Path

import torch
from torch.utils._pytree import tree_leaves
from torch.utils.data import DataLoader

from composer.system.errors import InputError
from composer.system.processes import cores, serve_parent
from composer.training.batches import Batches

PREFETCH = 2
"""The batches that each worker has ready."""
SHARED_MEMORY = Path("/dev/shm")


class StepsFrom:
    """An endless sampler of step numbers. A batch depends on nothing but its step's number."""

    def __init__(self, first: int) -> None:
        self.first = first

    def __iter__(self) -> "count[int]":
        return count(self.first)


def batch_loader(
    batches: Batches, first_step: int, workers: int, local_processes: int, device: torch.device
) -> DataLoader:
    """A loader of the batches from `first_step` on, in one of this machine's `local_processes`."""
    workers = max(0, min(workers, cores() - 2))
    if workers and SHARED_MEMORY.is_dir():
        size = sum(part.nbytes for part in tree_leaves(batches[first_step]))
        _require_shared_memory(size * (PREFETCH * workers + 1) * local_processes)
    return DataLoader(
        batches,
        batch_size=None,
        sampler=StepsFrom(first_step),
        num_workers=workers,
        prefetch_factor=PREFETCH if workers else None,
        pin_memory=device.type == "cuda",
        worker_init_fn=_outlast_signals,
    )


def _require_shared_memory(size: int) -> None:
    """Refuses to start workers that would run out of shared memory and die of a bus error."""
    if size > (free := shutil.disk_usage(SHARED_MEMORY).free):
        raise InputError(
            f"Loader workers need {size / 1e6:.0f} MB of shared memory, and {free / 1e6:.0f} MB "
            "are free. Lower hardware.workers, or give the container more with --shm-size."
        )


def _outlast_signals(_: int) -> None:
    """Makes a worker ignore the signals that a scheduler sends, until the trainer has saved."""
    serve_parent()
    signal.signal(signal.SIGTERM, signal.SIG_IGN)

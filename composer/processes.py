"""Sets processes up for heavy work, and spreads jobs over the machine's cores."""

import ctypes
import os
import platform
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import TypeVar

from composer.console import track

Job = TypeVar("Job")
Result = TypeVar("Result")

MOST_WORKERS = 16


def cores() -> int:
    """Those that this process may use, which under SLURM or taskset is not all."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def keep_freed_memory() -> None:
    """Stops glibc from returning each large tensor's pages, which can double a CPU step's time."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(trim_threshold, 2**29)
        mallopt(mmap_threshold, 2**25)


def in_processes(
    work: Callable[[Job], Result], jobs: Sequence[Job], label: str, workers: int = 0
) -> Iterator[Result]:
    """Results in the jobs' order. Each process is fresh, since no renderer survives a fork."""
    workers = min(workers or min(cores(), MOST_WORKERS), len(jobs))
    pool = ProcessPoolExecutor(workers, get_context("spawn"), keep_freed_memory)
    try:
        yield from track(pool.map(work, jobs), label, len(jobs))
    finally:
        pool.shutdown(cancel_futures=True)

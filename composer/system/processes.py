"""Sets processes up for heavy work, and spreads jobs over the machine's cores."""

import ctypes
import os
import platform
import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context, parent_process
from threading import Thread
from typing import Any, TypeVar

from composer.system.console import track

Job = TypeVar("Job")
Result = TypeVar("Result")

MOST_WORKERS = 16
GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def cores() -> int:
    """The number of cores that this process may use, which SLURM or taskset may limit."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def keep_freed_memory() -> None:
    """Stops glibc from returning each large tensor's pages, which can double a CPU step's time."""
    if GLIBC:
        trim_threshold, most_mappings = -1, -4
        GLIBC.mallopt(trim_threshold, -1)
        GLIBC.mallopt(most_mappings, 0)


def serve_parent(*_: object) -> None:
    """In a worker: leaves Ctrl-C to the parent, and ends with it, even if that is killed."""

    def end_with(parent: Any) -> None:
        parent.join()
        os._exit(1)

    keep_freed_memory()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=end_with, args=[parent_process()], daemon=True).start()


@contextmanager
def process_pool(workers: int) -> Iterator[ProcessPoolExecutor]:
    """The processes are spawned, since no renderer survives a fork."""
    if GLIBC:
        GLIBC.malloc_trim(0)  # What training has freed and kept, the workers now need.
    pool = ProcessPoolExecutor(workers, get_context("spawn"), serve_parent)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def in_processes(
    work: Callable[[Job], Result], jobs: Sequence[Job], label: str, workers: int = 0
) -> Iterator[Result]:
    """Yields `work(job)` in order."""
    with process_pool(min(workers or min(cores(), MOST_WORKERS), len(jobs) or 1)) as pool:
        yield from track(pool.map(work, jobs), label, len(jobs))

"""How commands talk to a person."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

T = TypeVar("T")

console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
"""Markup is off, so that paths and instructions are printed as they are."""

LOG_EVERY_SECONDS = 30


@contextmanager
def progress_bar(label: str, total: int, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Yields a function that advances the bar. A log file gets a line now and then instead."""
    columns = (*Progress.get_default_columns(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console, refresh_per_second=2) as progress:
        task = progress.add_task(label, total=total, completed=done)
        logged = time.monotonic()

        def advance(amount: int) -> None:
            nonlocal logged
            progress.advance(task, amount)
            if not console.is_terminal and time.monotonic() - logged > LOG_EVERY_SECONDS:
                logged = time.monotonic()
                console.print(f"{label}: {progress.tasks[0].completed:.0f}/{total}")

        yield advance


def track(items: Iterable[T], label: str, total: int) -> Iterator[T]:
    with progress_bar(label, total) as advance:
        for item in items:
            yield item
            advance(1)

"""Plays several episodes at once in one process, so that their decisions share a batch.

A small policy spends a decision mostly on calling torch, which costs the same for any batch. Each
episode runs the usual agent in a greenlet, which waits at each call of the policy for the others.
"""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import is_dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import torch
from greenlet import getcurrent, greenlet
from torch import Tensor

from composer.policy.model import Policy
from composer.runtime.agent import Agent

METHODS = ("forecast", "find_slots", "forward", "sample")
"""In the order of a decision. The earliest call goes first, so that episodes fall into step."""
SHARED = "skills"
"""The one field whose tensor has no row for each sample."""


class Call(NamedTuple):
    method: int
    arguments: tuple[Any, ...]
    shapes: list[torch.Size]
    """Of the arguments' tensors. Calls that agree in these can share a batch."""


class Waiting:
    """Stands in for the policy, and hands its calls to the greenlet that runs them."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy

    def __getattr__(self, name: str) -> Any:
        return partial(_wait, name) if name in METHODS else getattr(self.policy, name)

    def __call__(self, *arguments: Any) -> Any:
        return _wait("forward", *arguments)


@torch.inference_mode()
def together(agent: Agent, jobs: Sequence[Callable[[Agent], None]]) -> None:
    """Runs each job to its end, with a copy of the agent."""
    threads = [greenlet(job) for job in jobs]
    try:
        copies = [copy(agent) for _ in jobs]
        for own in copies:
            own.policy = Waiting(agent.policy)  # type: ignore[assignment]
        calls = {thread: thread.switch(own) for thread, own in zip(threads, copies, strict=True)}
        while calls := {thread: call for thread, call in calls.items() if not thread.dead}:
            first = min(calls.values(), key=lambda call: call.method)
            alike = [t for t, call in calls.items() if call[::2] == first[::2]]
            rows = _each(lambda *parts: torch.cat(parts), *(calls[t].arguments for t in alike))
            results = getattr(agent.policy, METHODS[first.method])(*rows)
            for thread, result in zip(alike, _shares(results, len(alike)), strict=True):
                calls[thread] = thread.switch(result)
    finally:
        for thread in filter(None, threads):
            thread.throw()  # Now, since a job restores torch's mode as it ends.


def _wait(method: str, *arguments: Any) -> Any:
    shapes: list[torch.Size] = []
    _each(lambda part: shapes.append(part.shape), arguments)
    runner = getcurrent().parent
    assert runner is not None
    return runner.switch(Call(METHODS.index(method), arguments, shapes))


def _shares(batch: Any, count: int) -> Iterator[Any]:
    def share(number: int, part: Tensor) -> Tensor:
        return part[len(part) // count * number : len(part) // count * (number + 1)]

    return (_each(partial(share, number), batch) for number in range(count))


def _each(change: Callable[..., Any], first: Any, *others: Any) -> Any:
    """Applies `change` to the tensors that have the same place in each of the structures."""
    if isinstance(first, Tensor):
        return change(first, *others)
    if isinstance(first, dict):
        return {
            name: part if name == SHARED else _each(change, part, *(o[name] for o in others))
            for name, part in first.items()
        }
    if is_dataclass(first):
        return replace(first, **_each(change, *map(vars, (first, *others))))  # type: ignore[type-var]
    if hasattr(first, "_asdict"):
        return type(first)(**_each(change, *(part._asdict() for part in (first, *others))))
    if isinstance(first, list | tuple):
        return type(first)(_each(change, *parts) for parts in zip(first, *others, strict=True))
    return first

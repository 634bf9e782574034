"""The tasks of MT10 and MT50, and their sentences."""

from functools import cache
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

Wordings = dict[str, list[str]]
"""Each task's instructions, with the tasks in the order in which seeds cycle through them."""


def mt10() -> Wordings:
    return _read("mt10.yaml")


@cache
def mt50() -> Wordings:
    tasks = {task: parts for tier in _read("mt50.yaml").values() for task, parts in tier.items()}
    return {task: _sentences(*parts) for task, parts in tasks.items()}


def tiers() -> dict[str, list[str]]:
    return {tier: list(tasks) for tier, tasks in _read("mt50.yaml").items()}


def _sentences(beginnings: str, endings: str) -> list[str]:
    """In an order in which the first four use every beginning and every ending."""
    first, second = beginnings.split("|"), endings.split("|")
    return [f"{first[n % 2]} {second[n % 3]}" for n in range(6)]


@cache
def _read(name: str) -> Any:
    return YAML(typ="safe").load(Path(__file__).with_name(name))

"""Parses YAML within limits. A few lines of aliases could otherwise stand for gigabytes."""

from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, events

from composer.system import limits
from composer.system.errors import InputError


def read_yaml(path: Path) -> Any:
    limits.require_within(path.stat().st_size, limits.RECIPE_BYTES, path, "bytes")
    return parse_yaml(path.read_bytes(), path)


def parse_yaml(text: bytes | str, place: object) -> Any:
    """No tag builds an object. Raises the parser's own errors for text that is not YAML."""
    values = 0
    unclosed: list[list[Any]] = []
    """Each collection's anchor, the values before it, and its depth so far."""
    anchors: dict[str | None, tuple[int, int]] = {}
    """How many values each stands for, and how deep it is."""
    for event in YAML().parse(text):
        if isinstance(event, events.CollectionStartEvent):
            anchors.pop(event.anchor, None)
            unclosed.append([event.anchor, values, 1])
            size, depth = 1, 0
        elif isinstance(event, events.CollectionEndEvent):
            anchor, before, depth = unclosed.pop()
            anchors[anchor], size = (values - before, depth), 0
        elif isinstance(event, events.AliasEvent):
            if any(event.anchor == anchor for anchor, *_ in unclosed):
                raise InputError(f"{place}: *{event.anchor} stands inside itself. Remove it.")
            size, depth = anchors.get(event.anchor, (1, 0))
        else:
            size, depth = 1, 0
        values += size
        if unclosed:
            unclosed[-1][2] = max(unclosed[-1][2], 1 + depth)
        limits.require_within(values, limits.RECIPE_VALUES, place, "values or more")
        limits.require_within(len(unclosed) + depth, limits.NESTING, place, "levels or more")
    try:
        return YAML().load(text)
    except (TypeError, ValueError) as error:  # Such as a 13th month, or a number of 5,000 digits.
        raise InputError(f"{place}: a value cannot be read ({error}). Put it in quotes.") from error

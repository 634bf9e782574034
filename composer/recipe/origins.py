"""Tells which setting of a recipe came last, and from which file or override."""

from collections.abc import Sequence
from pathlib import Path

from composer.recipe.layers import SHIPPED, Setting


def matches(setting: Setting, keys: str) -> bool:
    """Whether it sets one of these dotted keys, or a key under or above one. `*` is any name."""
    return any(
        all(
            wanted in ("*", name) for wanted, name in zip(key.split("."), setting.key, strict=False)
        )
        for key in keys.split()
    )


def last_setting(settings: Sequence[Setting], keys: str) -> Setting | None:
    """The last one that `matches`. An empty section, which changes nothing, does not count."""
    return next((s for s in reversed(settings) if matches(s, keys) and s.value != {}), None)


def is_override(setting: Setting) -> bool:
    return setting.place.startswith("override ")


def source_of(setting: Setting) -> str:
    """Its file, or the one override that it is a part of."""
    return setting.place if is_override(setting) else setting.place.rpartition(":")[0]


def layer_of(setting: Setting) -> str:
    """Its file, or the command line as a whole."""
    return "overrides" if is_override(setting) else source_of(setting)


def is_shipped(setting: Setting) -> bool:
    return (
        not is_override(setting) and Path(source_of(setting)).resolve().parent == SHIPPED.resolve()
    )


def is_stored(setting: Setting) -> bool:
    """Whether it comes from a trained policy's own description."""
    return not is_override(setting) and setting.place.endswith(".json")

"""Merges a recipe's layers, and checks the result."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from io import StringIO
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML

from composer.recipe.from_data import DataSize, decided, is_auto
from composer.recipe.implied import implied_settings
from composer.recipe.layers import (
    DATA_ROOT,
    INIT,
    Key,
    Setting,
    find_recipe,
    read_files,
    read_overrides,
)
from composer.recipe.origins import is_shipped, last_setting, layer_of, matches
from composer.recipe.schema import KINDS, Recipe
from composer.recipe.sources import Sources, explained
from composer.system.errors import InputError

Schema = TypeVar("Schema", bound=BaseModel)


def load_recipe(
    name: str | Path,
    overrides: Sequence[str] = (),
    size: DataSize | None = None,
    stored: Sequence[Setting] = (),
) -> tuple[Recipe, Sources]:
    """`size` decides what is `auto`. `stored` are the settings of the policy that `init` names."""
    path = find_recipe(str(name))
    settings = _written(path, overrides)
    sources = Sources(path, decided(_with_stored(settings, stored), size or DataSize()))
    sources.settings += implied_settings(validate(Recipe, sources), sources.settings)
    return validate(Recipe, sources), sources


def init_setting(name: str | Path, overrides: Sequence[str]) -> Setting | None:
    """Where `init` is set, if it is. The rest of the recipe is valid only with that policy's."""
    setting = last_setting(_written(find_recipe(str(name)), overrides), "init")
    return setting if setting and isinstance(setting.value, str) and setting.value else None


def to_yaml(recipe: Recipe) -> str:
    text, writer = StringIO(), YAML(typ="safe")
    writer.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    writer.dump(recipe.model_dump(), text)
    return text.getvalue()


def validate(schema: type[Schema], sources: Sources) -> Schema:
    defaults = {
        name: {"kind": next(iter(KINDS[name]))} for name in schema.model_fields if name in KINDS
    }
    try:
        return schema.model_validate(_merge(defaults, sources.settings))
    except ValidationError as error:
        # A misspelt key also leaves the right one missing, so report the spelling.
        first = min(error.errors(), key=lambda e: (e["type"] != "extra_forbidden", -len(e["loc"])))
        raise InputError(explained(first, sources)) from None


def _written(path: Path, overrides: Sequence[str]) -> list[Setting]:
    """The files' and the overrides' settings, with the conditional ones only where they apply."""
    settings = [*read_files(path), *read_overrides(overrides)]
    named = {setting.key: setting.value for setting in settings}
    holds = {"without_data": named.get(DATA_ROOT) is None, "with_init": bool(named.get(INIT))}
    return [
        replace(s, key=s.key[1:] or s.key) if s.key[0] in holds else s
        for s in settings
        if s.key[0] not in holds or (holds[s.key[0]] and s.value != {})
    ]


def _with_stored(settings: list[Setting], stored: Sequence[Setting]) -> list[Setting]:
    """A stored policy's settings win over the shipped recipes', and over any that are left open."""
    if not stored:
        return settings
    keys = {setting.key for setting in stored}
    own = [s for s in settings if not is_shipped(s)]
    own = [s for s in own if not (s.key in keys and (is_auto(s) or _is_open(s)))]
    return [*filter(is_shipped, settings), *stored, *own]


def _is_open(setting: Setting) -> bool:
    """Whether it is a null that leaves the choice to the data."""
    return setting.value is None and matches(setting, "actions.relative_to data.cameras")


def _merge(merged: dict[str, Any], settings: list[Setting]) -> dict[str, Any]:
    origins: dict[Key, str] = {}
    for setting in settings:
        *parents, name = setting.key
        section = merged
        for parent in parents:
            if not isinstance(section.get(parent), dict):
                section[parent] = {}
            section = section[parent]
        origins[setting.key] = layer_of(setting)
        if name == "kind" and (kinds := KINDS.get(".".join(parents))):
            _drop_inherited(section, kinds, setting, origins)
        if setting.value != {} or name not in section:
            section[name] = deepcopy(setting.value)
        if parents == ["stages"] and setting.value is None:
            del section[name]
    return merged


def _drop_inherited(
    section: dict[str, Any],
    kinds: Mapping[str, type[BaseModel]],
    change: Setting,
    origins: dict[Key, str],
) -> None:
    """Removes the keys that earlier layers set for the old kind, and that the new one lacks."""
    old, new = kinds.get(str(section.get("kind"))), kinds.get(str(change.value))
    if old and new:
        for name in old.model_fields.keys() - new.model_fields.keys():
            if origins.get((change.key[0], name)) != layer_of(change):
                section.pop(name, None)

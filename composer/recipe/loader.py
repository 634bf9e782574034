"""Merges a recipe's layers, checks the result, and says where any fault was written."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from io import StringIO
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML

from composer.errors import InputError, suggest
from composer.recipe.heads import HEADS
from composer.recipe.layers import (
    DATA_ROOT,
    Key,
    Setting,
    find_recipe,
    flatten,
    read_files,
    read_overrides,
)
from composer.recipe.schema import Recipe
from composer.recipe.section import Conflict

Schema = TypeVar("Schema", bound=BaseModel)

KINDS: dict[str, Mapping[str, type[BaseModel]]] = {
    section: {
        kind: option
        for option in get_args(field.annotation)
        for kind in get_args(option.model_fields["kind"].annotation)
    }
    for section, field in Recipe.model_fields.items()
    if field.discriminator
}
"""For each section that comes in kinds, the schema of each kind."""
KINDS["head"] = HEADS


class Sources:
    """The settings that went into a recipe, in the order in which they apply."""

    def __init__(self, path: Path, settings: list[Setting]) -> None:
        self.path, self.settings = path, settings

    def place(self, *keys: str) -> str:
        """Where any of these dotted keys, or anything under or above them, was last set."""
        wanted = [tuple(key.split(".")) for key in keys]
        for setting in reversed(self.settings):
            if any(setting.key[: len(key)] == key[: len(setting.key)] for key in wanted):
                return setting.place
        return str(self.path)

    def error(self, key: str, problem: object) -> InputError:
        return InputError(f"{self.place(key)}: {key}: {problem}")


def load_recipe(name: str | Path, overrides: Sequence[str] = ()) -> tuple[Recipe, Sources]:
    path = find_recipe(str(name))
    sources = Sources(path, _applicable([*read_files(path), *read_overrides(overrides)]))
    return validate(Recipe, sources), sources


def to_yaml(recipe: Recipe) -> str:
    text, writer = StringIO(), YAML(typ="safe")
    writer.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    writer.dump(recipe.model_dump(), text)
    return text.getvalue()


def require_same(run: Path, recipe: Recipe, evaluation: bool = False) -> None:
    """Refuses to go on with a run under other settings than it was started with."""
    ignoring: Any = {
        "checkpoint": True,
        "hardware": {"device", "devices", "workers", "compile"},
        **({} if evaluation else {"evaluation": True}),
    }
    if changed := differences(run, recipe, ignoring):
        raise InputError(
            f"'{run}' was started with another recipe: {changed}. "
            "Repeat its settings, or start anew."
        )


def differences(run: Path, recipe: Recipe, ignoring: Any) -> str:
    before, after = (
        {
            ".".join(setting.key): setting.value
            for setting in flatten(version.model_dump(exclude=ignoring))
        }
        for version in (load_recipe(run / "recipe.yaml")[0], recipe)
    )
    return "; ".join(
        f"{key} was {before.get(key)} and is now {after.get(key)}"
        for key in before | after
        if before.get(key) != after.get(key)
    )


def validate(schema: type[Schema], sources: Sources) -> Schema:
    defaults = {
        name: {"kind": next(iter(KINDS[name]))} for name in schema.model_fields if name in KINDS
    }
    try:
        return schema.model_validate(_merge(defaults, sources.settings))
    except ValidationError as error:
        # A misspelt key also leaves the right one missing, so report the spelling.
        first = min(error.errors(), key=lambda e: (e["type"] != "extra_forbidden", -len(e["loc"])))
        raise InputError(_explain(first, sources)) from None


def _applicable(settings: list[Setting]) -> list[Setting]:
    """Lifts `without_data` to the top level if no dataset is named, or else drops it."""
    root = next((s.value for s in reversed(settings) if s.key == DATA_ROOT), None)
    return [
        replace(s, key=s.key[1:] or s.key) if s.key[0] == "without_data" else s
        for s in settings
        if s.key[0] != "without_data" or (root is None and s.value != {})
    ]


def _merge(merged: dict[str, Any], settings: list[Setting]) -> dict[str, Any]:
    origins: dict[Key, str] = {}
    for setting in settings:
        *parents, name = setting.key
        section = merged
        for parent in parents:
            if not isinstance(section.get(parent), dict):
                section[parent] = {}
            section = section[parent]
        origins[setting.key] = _layer(setting)
        if name == "kind" and (kinds := KINDS.get(".".join(parents))):
            _drop_inherited(section, kinds, setting, origins)
        if setting.value != {} or name not in section:
            section[name] = deepcopy(setting.value)
        if parents == ["stages"] and setting.value is None:
            del section[name]
    return merged


def _layer(setting: Setting) -> str:
    return (
        "overrides" if setting.place.startswith("override ") else setting.place.rpartition(":")[0]
    )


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
            if origins.get((change.key[0], name)) != _layer(change):
                section.pop(name, None)


def _explain(error: Any, sources: Sources) -> str:
    path, schema = _follow(error["loc"])
    key = ".".join(path)
    cause = error.get("ctx", {}).get("error")
    if isinstance(cause, InputError):
        return f"{sources.place(f'{key}.kind')}: {cause}"
    if isinstance(cause, Conflict):
        keys = [".".join([*path, name]) for name in cause.keys]
        return f"{sources.place(*keys)}: {keys[0]}: {cause}."
    if error["type"] == "extra_forbidden":
        known = [*schema.model_fields, *(["extends", "without_data"] if schema is Recipe else [])]
        return f"{sources.place(key)}: unknown key '{key}'. {suggest(path[-1], known)}"
    if error["type"] == "union_tag_invalid":
        kind = error["ctx"]["tag"]
        place = sources.place(f"{key}.kind")
        return f"{place}: unknown {key}.kind '{kind}'. {suggest(kind, KINDS[key])}"
    if error["type"] == "missing":
        stages = {
            s.key[1] for s in sources.settings if s.key[0] == "stages" and s.key[2:] == ("train",)
        }
        misspelt = path[0] == "stages" and len(path) == 3 and stages and path[1] not in stages
        remedy = (
            f"Add it, or name a stage that exists. {suggest(path[1], sorted(stages))}"
            if misspelt
            else "Add it."
        )
        return f"{sources.place('.'.join(path[:-1]))}: '{key}' is missing. {remedy}"
    wanted = str(cause) if cause else error["msg"].replace("Input should", "It should") + "."
    if error["type"] in ("model_type", "model_attributes_type", "dict_type"):
        wanted = "It should hold keys of its own, indented under it."
    return f"{sources.place(key)}: {key} cannot be {error['input']!r}. {wanted}"


def _follow(location: tuple[int | str, ...]) -> tuple[list[str], Any]:
    """The keys among a pydantic location's kinds and types, and the last key's schema."""
    path: list[str] = []
    owner: Any = Recipe
    shape: Any = Recipe
    for depth, step in enumerate(map(str, location)):
        if depth == 1 and step in KINDS.get(path[0], ()):
            shape = KINDS[path[0]][step]
        elif get_origin(shape) is dict or step.isdigit():
            path.append(step)
            shape = _section_in(shape)
        elif isinstance(shape, type) and issubclass(shape, BaseModel) and step != "[key]":
            path.append(step)
            owner, field = shape, shape.model_fields.get(step)
            shape = field and field.annotation
    return path, owner


def _section_in(shape: Any) -> Any:
    if isinstance(shape, type) and issubclass(shape, BaseModel):
        return shape
    return next(filter(None, map(_section_in, get_args(shape))), None)

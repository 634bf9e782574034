"""Says where a setting was written, and in plain words what is wrong with it."""

from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import BaseModel

from composer.recipe.layers import CONDITIONAL, Setting
from composer.recipe.schema import KINDS, Recipe
from composer.recipe.section import Conflict
from composer.system.errors import InputError, suggest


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


def explained(error: Any, sources: Sources) -> str:
    path, schema = _follow(error["loc"])
    key = ".".join(path)
    cause = error.get("ctx", {}).get("error")
    if isinstance(cause, InputError):
        return f"{sources.place(f'{key}.kind')}: {cause}"
    if isinstance(cause, Conflict):
        keys = [".".join([*path, name]) for name in cause.keys]
        return f"{sources.place(*keys)}: {keys[0]}: {cause}."
    if error["type"] == "extra_forbidden":
        kinds = KINDS.get(path[0], {}) if len(path) == 2 else {}
        if owners := [kind for kind, other in kinds.items() if path[1] in other.model_fields]:
            return (
                f"{sources.place(key)}: unknown key '{key}' for this {path[0]}.kind. "
                f"Leave it out, or set {path[0]}.kind: {' or '.join(owners)}."
            )
        known = [*schema.model_fields, *(["extends", *CONDITIONAL] if schema is Recipe else [])]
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

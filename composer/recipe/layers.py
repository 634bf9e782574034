"""Reads recipe files and overrides into flat settings that remember where they came from."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ruamel.yaml import YAMLError
from ruamel.yaml.constructor import DuplicateKeyError

from composer.recipe.document import parse_yaml, read_yaml
from composer.system import limits
from composer.system.errors import InputError, suggest

Key = tuple[str, ...]

PACKAGE = Path(__file__).parents[1]
SHIPPED = PACKAGE / "recipes" if (PACKAGE / "recipes").is_dir() else PACKAGE.parent / "recipes"
"""Inside the package in a wheel; beside it in a checkout."""
TEXT_KEYS = {
    ("data", "root"),
    ("init",),
    ("evaluation", "instruction"),
    ("evaluation", "sentences"),
}
"""On the command line these are taken as typed, not as YAML."""
DATA_ROOT, INIT = ("data", "root"), ("init",)
CONDITIONAL = ("without_data", "with_init")
"""Sections whose settings apply only to such a run."""


@dataclass(frozen=True)
class Setting:
    key: Key
    value: Any
    place: str
    is_decided: bool = False
    """Whether the value was worked out from the data, in place of `auto`."""


def find_recipe(name: str, folder: Path = Path(), place: str = "") -> Path:
    """A file, or else a shipped recipe, named as `NAME` or `recipes/NAME.yaml`."""
    path = folder / Path(name).expanduser()
    shipped = {file.stem: file for file in sorted(SHIPPED.glob("*.yaml"))}
    if path.is_file():
        return path
    stem = name.removeprefix("recipes/").removesuffix(".yaml")
    if stem in shipped:
        return shipped[stem]
    raise InputError(f"{place}there is no recipe '{name}'. {suggest(stem, shipped)}")


def read_files(path: Path, descendants: tuple[Path, ...] = ()) -> list[Setting]:
    """The settings of a recipe, after those of all that it extends."""
    if path.resolve() in descendants:
        raise InputError(f"{path}: this recipe extends itself. Remove an 'extends' from the loop.")
    limits.require_within(len(descendants), limits.NESTING, path, "recipes that extend it")
    settings: list[Setting] = []
    for setting in flatten(_parse(path), (), path):
        if setting.key[0] == "extends":
            if setting.key != ("extends",) or not isinstance(setting.value, str):
                raise InputError(f"{setting.place}: 'extends' takes the name of one recipe.")
            parent = find_recipe(setting.value, path.parent, f"{setting.place}: ")
            settings[:0] = read_files(parent, (*descendants, path.resolve()))
        elif len(setting.key) == 1 and setting.value is None and setting.key != INIT:
            settings.append(replace(setting, value={}))  # A section with its lines commented out.
        else:
            settings.append(setting)
    return settings


def read_overrides(texts: Sequence[str]) -> list[Setting]:
    if isinstance(texts, str | Mapping):
        raise InputError("Overrides are a list of texts, such as ['head.kind=flow', 'seed=1'].")
    settings: dict[Key, Setting] = {}
    for setting in (setting for text in texts for setting in _read_override(text)):
        if settings.setdefault(setting.key, setting) is not setting:
            raise InputError(f"{setting.place}: this key is repeated. Keep one of them.")
    return list(settings.values())


def _read_override(text: str) -> list[Setting]:
    place = f"override '{text}'"
    dotted, equals, typed = text.partition("=")
    if not equals or not dotted:
        raise InputError(f"{place}: write it as key=value, such as head.kind=flow.")
    limits.require_within(len(key := tuple(dotted.split("."))), limits.NESTING, place, "levels")
    if key in TEXT_KEYS and typed != "null":
        return [Setting(key, typed, place)]
    try:
        value = parse_yaml(typed, place)
    except YAMLError as error:
        raise InputError(f"{place}: the value is not valid YAML. Put text in quotes.") from error
    return [Setting(s.key, s.value, place) for s in flatten({key[-1]: value}, key[:-1])]


def _parse(path: Path) -> Mapping:
    try:
        document = read_yaml(path)
    except DuplicateKeyError as error:
        key = str(error.problem).split('"')[1]
        line = error.problem_mark.line + 1
        raise InputError(
            f"{path}:{line}: the key '{key}' is repeated. Keep one of them."
        ) from error
    except YAMLError as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", error)
        place = f"{path}:{mark.line + 1}" if mark else path
        raise InputError(
            f"{place}: not valid YAML: {problem}. Mend it here or just above."
        ) from error
    if not isinstance(document, Mapping):
        raise InputError(
            f"{path}: a recipe holds 'key: value' lines, such as 'extends: sdp_calvin'."
        )
    return document


def flatten(section: Any, prefix: Key = (), path: Path = Path()) -> Iterator[Setting]:
    lines = getattr(getattr(section, "lc", None), "data", None) or {}
    # Conditional settings refine their own file, wherever they stand in it.
    for name, value in sorted(section.items(), key=lambda item: item[0] in CONDITIONAL):
        key = (*prefix, str(name))
        if isinstance(value, Mapping) and value:
            yield from flatten(value, key, path)
        else:
            yield Setting(
                key, _plain(value), f"{path}:{lines[name][0] + 1}" if name in lines else str(path)
            )


def _plain(value: Any) -> Any:
    """Drops the subclasses with which the parser remembers spelling."""
    if isinstance(value, Mapping):
        return {str(name): _plain(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return next((kind(value) for kind in (bool, int, float, str) if isinstance(value, kind)), value)

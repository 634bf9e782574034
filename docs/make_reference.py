"""Prints docs/reference.md from the recipe's schema and its fields' docstrings."""

import ast
import inspect
import json
from collections.abc import Iterator
from itertools import pairwise
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from composer.envs.catalogue import ENVIRONMENTS
from composer.recipe.extractors import EXTRACTORS, World
from composer.recipe.heads import HEADS, Head
from composer.recipe.schema import Recipe

INTRODUCTION = """# Recipe reference

This page lists every key of a recipe. A key's full name is its section's heading, a dot and the
key, as in `head.horizon`. The default applies where no recipe sets the key, and shipped recipes
set many. To see the values that a run will really use, run:

```sh
python -m composer.fit sdp_calvin --check
```

Where a section has a `kind`, the keys of all kinds come first, and then each kind's own.
[Recipes](recipes.md) explains how files and overrides combine, and
[architecture](architecture.md#terms) defines the terms. `make reference` generates this page from
the docstrings of the schema's fields."""
NO_SHARED_KEYS = "The keys of this section depend on its `kind`."
NO_OWN_KEYS = "This kind has no keys of its own."
PLAIN = {bool: "true or false", int: "whole number", float: "number", str: "text", NoneType: "null"}
SIGNS = {"gt": ">", "ge": "≥", "lt": "<", "le": "≤", "multiple_of": "a multiple of"}


def meanings(section: type) -> dict[str, str]:
    """Each field's docstring, on one line."""
    found = {}
    for owner in (c for c in section.__mro__[::-1] if c.__module__.startswith("composer")):
        body = ast.parse(inspect.getsource(owner)).body[0].body
        for field, after in pairwise(body):
            if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr):
                found[field.target.id] = " ".join(after.value.value.split())
    return found


def sections_in(shape: Any) -> list[type[BaseModel]]:
    if shape in (Head, World):
        return list((HEADS if shape is Head else EXTRACTORS).built_in.values())
    if isinstance(shape, type) and issubclass(shape, BaseModel):
        return [shape]
    return [section for part in get_args(shape) for section in sections_in(part)]


def bounds(notes: Any) -> list[str]:
    found = []
    for note in notes:
        found += bounds(note.metadata) if isinstance(note, FieldInfo) else []
        found += [f"{sign} {getattr(note, n):,}" for n, sign in SIGNS.items() if hasattr(note, n)]
    return found


def in_words(shape: Any, notes: Any = ()) -> str:
    origin, parts = get_origin(shape), get_args(shape)
    if origin is Annotated:
        return in_words(parts[0], parts[1:])
    if origin in (Union, UnionType):
        return ", or ".join(map(in_words, parts))
    if origin is Literal:
        return ", ".join(f"`{part}`" for part in parts)
    if origin is list:
        return f"list (each: {in_words(parts[0])})"
    return " ".join([PLAIN.get(shape, "mapping"), " and ".join(bounds(notes))]).strip()


def table(title: str, section: type[BaseModel], names: list[str]) -> Iterator[str]:
    yield f"\n{title}\n\n| Key | Default | Values | Meaning |\n|---|---|---|---|"
    said = meanings(section)
    for name in names:
        field = section.model_fields[name]
        if name in said or not sections_in(field.annotation):
            is_plain = not (field.is_required() or isinstance(field.default, BaseModel))
            default = f"`{json.dumps(field.default)}`" if is_plain else ""
            default = "required" if field.is_required() else default
            takes = in_words(field.annotation, field.metadata)
            yield f"| `{name}` | {default} | {takes} | {said[name]} |"


def is_own(name: str, kind: type[BaseModel], parent: type[BaseModel]) -> bool:
    """Whether the kind adds this key, or gives it other bounds than its parent does."""
    field, inherited = kind.model_fields[name], parent.model_fields.get(name)
    return name == "kind" or inherited is None or field.metadata != inherited.metadata


def section_tables(path: str, kinds: list[type[BaseModel]]) -> Iterator[str]:
    """A section's tables: the keys that its kinds share, each kind's own, then its subsections."""
    parent = kinds[0] if len(kinds) == 1 else kinds[0].__base__
    shared = [name for name in parent.model_fields if name != "kind" or len(kinds) == 1]
    if shared:
        yield from table(f"## `{path}`" if path else "## Top-level keys", parent, shared)
    else:
        yield f"\n## `{path}`\n\n{NO_SHARED_KEYS}"
    for kind in kinds if len(kinds) > 1 else []:
        names = get_args(kind.model_fields["kind"].annotation)
        title = "### " + " or ".join(f"`{path}.kind={name}`" for name in names)
        said = meanings(kind)
        own = [name for name in kind.model_fields if name in said and is_own(name, kind, parent)]
        yield from table(title, kind, own) if own else [f"\n{title}\n\n{NO_OWN_KEYS}"]
    for name, field in parent.model_fields.items():
        if inner := sections_in(field.annotation):
            marker = {"stages": ".NAME", "mix": "[]", "skills": "[]"}.get(name, "")
            yield from section_tables(f"{path}.{name}{marker}".lstrip("."), inner)


def environment_options() -> Iterator[str]:
    yield "\n## Options of the environments\n"
    yield "These keys of `evaluation` apply only when the policy is evaluated in that environment."
    for schema in dict.fromkeys(kind.options for kind in ENVIRONMENTS.built_in.values()):
        if schema.model_fields:
            ids = [
                f"`{kind.id}`" for kind in ENVIRONMENTS.built_in.values() if kind.options is schema
            ]
            yield from table(
                f"### `evaluation` in {' and '.join(ids)}", schema, [*schema.model_fields]
            )


print(INTRODUCTION, *section_tables("", [Recipe]), *environment_options(), sep="\n")

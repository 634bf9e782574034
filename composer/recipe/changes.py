"""How a recipe differs from the one that a run was started with."""

from pathlib import Path
from typing import Any

from composer.errors import InputError
from composer.recipe.layers import flatten
from composer.recipe.loader import load_recipe
from composer.recipe.schema import Recipe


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

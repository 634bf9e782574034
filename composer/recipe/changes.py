"""Which settings may change after training, and how a recipe differs from a run's own."""

from pathlib import Path
from typing import Any

from composer.recipe.layers import Setting, flatten
from composer.recipe.loader import load_recipe
from composer.recipe.model import Model
from composer.recipe.schema import Recipe
from composer.system.errors import InputError

AFTER_TRAINING = (
    "evaluation",
    "execution",
    "head.steps",
    "head.sampler",
    "head.spread",
    "data.root",
)
"""The sections and keys that can change without training again."""
READ_IN_TRAINING = ("execution.history", "execution.execute")
"""Those among them that training reads too."""


def can_change(key: str) -> bool:
    return key in AFTER_TRAINING or key.partition(".")[0] in AFTER_TRAINING


def require_changeable(overrides: list[Setting]) -> None:
    for setting in overrides:
        if not can_change(".".join(setting.key)):
            raise InputError(
                f"{setting.place}: only {', '.join(AFTER_TRAINING)} can change after training."
            )


def trained_settings(model: Model) -> dict[str, dict[str, Any]]:
    """The model's settings, without those that have no effect on its weights."""

    def matters(key: str) -> bool:
        return key in READ_IN_TRAINING or not can_change(key)

    return {
        section: {name: value for name, value in values.items() if matters(f"{section}.{name}")}
        for section, values in model.model_dump().items()
    }


def require_same(run: Path, recipe: Recipe, evaluation: bool = False) -> None:
    """Refuses to go on with a run under other settings than it was started with."""
    ignoring: Any = {
        "checkpoint": True,
        "wandb": True,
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
        # A run may list the options of other environments than its own.
        if before.get(key) != after.get(key) and (key in after or not key.startswith("evaluation."))
    )

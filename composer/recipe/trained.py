"""The settings of a trained policy, and which changes to them it can bear."""

from collections.abc import Sequence
from pathlib import Path

from composer.envs.catalogue import MAPPED
from composer.errors import InputError
from composer.recipe.layers import Setting, flatten, read_files, read_overrides
from composer.recipe.loader import Sources, validate
from composer.recipe.model import Model
from composer.recipe.schema import Reevaluation
from composer.recipe.suitability import require_options
from composer.spec import Spec
from composer.stored import CONFIG, read_config

AFTER_TRAINING = (
    "evaluation",
    "execution",
    "head.steps",
    "head.sampler",
    "head.spread",
    "data.root",
)
"""The sections and keys that can change without training again."""


def load_evaluation(run: Path, overrides: Sequence[str]) -> Reevaluation:
    """A trained policy's settings. Apart from its run it has no recipe, and gets defaults."""
    path, typed = run / "recipe.yaml", read_overrides(overrides)
    require_changeable(typed)
    folder, config = read_config(run)
    saved = read_files(path) if path.exists() else []
    settings = [s for s in saved if s.key[0] in ("data", "evaluation")]
    sources = Sources(path, [*flatten(config["model"], (), folder / CONFIG), *settings, *typed])
    loaded, spec = validate(Reevaluation, sources), Spec.model_validate(config["spec"])
    require_history(spec.history, loaded, sources)
    require_options(MAPPED if loaded.evaluation.env else spec.simulator, loaded, sources)
    return loaded


def require_changeable(overrides: list[Setting]) -> None:
    for setting in overrides:
        if not {setting.key[0], ".".join(setting.key)} & set(AFTER_TRAINING):
            raise InputError(
                f"{setting.place}: only {', '.join(AFTER_TRAINING)} can change after training."
            )


def require_history(trained: int, model: Model, sources: Sources) -> None:
    if model.execution.history > trained:
        raise sources.error(
            "execution.history",
            f"this policy is trained on up to {trained}. Ask for no more, or train with more.",
        )

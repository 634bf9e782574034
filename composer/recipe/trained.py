"""The settings of a trained policy, and which changes to them it can bear."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from composer.envs.catalogue import MAPPED
from composer.errors import InputError
from composer.recipe.layers import Setting, flatten, read_files, read_overrides
from composer.recipe.loader import validate
from composer.recipe.model import Model
from composer.recipe.schema import Reevaluation
from composer.recipe.sources import Sources
from composer.recipe.suitability import require_options
from composer.stored import CONFIG, read_stored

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
    folder, spec, model, _ = read_stored(run)
    saved = read_files(path) if path.exists() else []
    settings = [s for s in saved if s.key[0] in ("data", "evaluation")]
    sources = Sources(path, [*flatten(model, (), folder / CONFIG), *settings, *typed])
    loaded = validate(Reevaluation, sources)
    if loaded.evaluation.env and _comes_with(run, loaded.evaluation.env.id):
        raise sources.error(
            "evaluation.env.id", "it names code inside the run's folder, which is never imported."
        )
    require_history(spec.history, loaded, sources)
    require_options(MAPPED if loaded.evaluation.env else spec.simulator, loaded, sources)
    return loaded


def _comes_with(run: Path, environment: str) -> bool:
    package, named, _ = environment.partition(":")
    found = named and (top := package.partition(".")[0]).isidentifier() and find_spec(top)
    places = [found.origin, *(found.submodule_search_locations or ())] if found else []
    return any(Path(place).resolve().is_relative_to(run.resolve()) for place in places if place)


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

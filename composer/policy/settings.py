"""The settings of a trained policy, and which changes to them it can bear."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from composer.envs.catalogue import environment_of, with_options
from composer.policy.config import CONFIG, read_stored
from composer.policy.overrides import require_effect_after_training
from composer.recipe.changes import require_changeable
from composer.recipe.effects import Rule
from composer.recipe.layers import flatten, read_files, read_overrides
from composer.recipe.loader import validate
from composer.recipe.model import Model
from composer.recipe.schema import Reevaluation
from composer.recipe.sources import Sources


def load_evaluation(
    run: Path, overrides: Sequence[str], unread: Sequence[Rule] = ()
) -> Reevaluation:
    """A trained policy's settings. Apart from its run it has no recipe, and gets defaults.

    `unread` names the keys that the caller has no use for, so that overriding one is refused.
    """
    path, typed = run / "recipe.yaml", read_overrides(overrides)
    require_changeable(typed)
    folder, _, spec, model, _ = read_stored(run)
    saved = read_files(path) if path.exists() else []
    settings = [s for s in saved if s.key[0] in ("data", "evaluation")]
    sources = Sources(path, [*flatten(model, (), folder / CONFIG), *settings, *typed])
    loaded = validate(Reevaluation, sources)
    if loaded.evaluation.env and _comes_with(run, loaded.evaluation.env.id):
        raise sources.error(
            "evaluation.env.id", "it names code inside the run's folder, which is never imported."
        )
    require_history(spec.history, loaded, sources)
    asks_to_magnify = any(s.key == ("execution", "magnify") and s.value != 1 for s in typed)
    if asks_to_magnify and not spec.can_magnify:
        raise sources.error(
            "execution.magnify",
            "this policy was fitted without it. Repeat its composer.fit command with this "
            "setting and --reuse RUN, which trains nothing again. It needs slots.",
        )
    checked = with_options(environment_of(spec.simulator, loaded.evaluation), loaded, sources)
    require_effect_after_training(typed, spec, loaded, unread)
    return checked


def _comes_with(run: Path, environment: str) -> bool:
    package, named, _ = environment.partition(":")
    found = named and (top := package.partition(".")[0]).isidentifier() and find_spec(top)
    places = [found.origin, *(found.submodule_search_locations or ())] if found else []
    return any(Path(place).resolve().is_relative_to(run.resolve()) for place in places if place)


def require_history(trained: int, model: Model, sources: Sources) -> None:
    if model.execution.history > trained:
        raise sources.error(
            "execution.history",
            f"this policy is trained on up to {trained}. Ask for no more, or train with more.",
        )

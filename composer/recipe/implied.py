"""Adds the settings without which something that a recipe asks for would be ignored.

Nothing is added against a value that stands beside the request, in the same file or on the command
line. A run's `recipe.yaml` spells out every key, so it always reads back as it was written.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from composer.recipe.layers import Setting
from composer.recipe.model import TimmEncoder
from composer.recipe.origins import last_setting, layer_of
from composer.recipe.schema import Recipe

SKILL_LOSS = 0.02
"""The weight that the shipped recipes give it."""


def implied_settings(recipe: Recipe, settings: Sequence[Setting]) -> list[Setting]:
    """`recipe` is what `settings` give. Each new setting bears the place of its request."""
    return [*_for_skills(recipe, settings), *_for_encoder(recipe, settings)]


def _for_skills(recipe: Recipe, settings: Sequence[Setting]) -> Iterator[Setting]:
    """Skills but counted ones are taught, unless a stage gives their loss a weight, be it 0."""
    stages, request = recipe.stages, last_setting(settings, "router.skills")
    is_decided = any("skill" in stage.losses.model_fields_set for stage in stages.values())
    if request and not isinstance(recipe.router.skills, int) and not is_decided:
        for name, stage in stages.items():
            if "router" in stage.train and stage.losses.action:
                yield replace(request, key=("stages", name, "losses", "skill"), value=SKILL_LOSS)


def _for_encoder(recipe: Recipe, settings: Sequence[Setting]) -> Iterator[Setting]:
    """A newly named backbone does not inherit the keys that were meant for the old one."""
    encoder, request = recipe.encoder, last_setting(settings, "encoder.kind encoder.name")
    if request is None or encoder.kind == "conv":
        return

    def is_older(key: str) -> bool:
        setting = last_setting(settings, f"encoder.{key}")
        return setting is None or (
            settings.index(setting) < settings.index(request)
            and layer_of(setting) != layer_of(request)
        )

    if encoder.views and is_older("views") and not recipe.extractor_uses_encoder:
        yield replace(request, key=("encoder", "views"), value=None)
    if is_older("name"):
        if _kind_of_name(settings) != encoder.kind:
            default = type(encoder).model_fields["name"].default
            yield replace(request, key=("encoder", "name"), value=default)
    elif isinstance(encoder, TimmEncoder) and is_older("stages") and _has_no_stages(encoder.name):
        yield replace(request, key=("encoder", "stages"), value=None)


def _kind_of_name(settings: Sequence[Setting]) -> str | None:
    """The `encoder.kind` for which the last `encoder.name` was written."""
    if (name := last_setting(settings, "encoder.name")) is None:
        return None
    end = max(n for n, setting in enumerate(settings) if layer_of(setting) == layer_of(name))
    kind = last_setting(settings[: end + 1], "encoder.kind")
    return kind.value if kind else "timm"


def _has_no_stages(name: str) -> bool:
    # This loads torch, which only a recipe that names another timm model has to wait for.
    from perception.encoders import is_plain_transformer

    try:
        return is_plain_transformer(name)
    except (OSError, RuntimeError, ValueError):  # Building the encoder reports a wrong name.
        return False

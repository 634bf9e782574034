"""Checks that a recipe and its data suit the policy that `init` names. This needs no torch."""

from collections.abc import Sequence

from composer.data.dataset import SAME_RATE, Dataset
from composer.data.images import within
from composer.policy.config import CONFIG, Stored, read_stored
from composer.recipe.changes import can_change
from composer.recipe.layers import Setting, flatten
from composer.recipe.origins import matches
from composer.recipe.schema import Recipe
from composer.recipe.sources import Sources
from composer.system.errors import InputError

OF_THE_DATA = "world.frames world.names"
"""These say how to label the data, so they come from the new recipe."""
OF_TRAINING = (
    "head.dropout router.swaps text.noise selector.decoys selector.relaxed selector.exploration "
    "selector.temperature selector.noise"
)
"""These shape no weight, so they may change."""


def read_init(recipe: Recipe, sources: Sources) -> Stored | None:
    try:
        return read_stored(recipe.init) if recipe.init else None
    except InputError as error:
        raise sources.error("init", error) from None


def stored_settings(stored: Stored | None) -> list[Setting]:
    """The settings that a run takes over from this policy."""
    if stored is None:
        return []
    sections = stored.model | {"data": {"cameras": list(stored.spec.cameras) or None}}
    settings = flatten(sections, (), stored.folder / CONFIG)
    return [setting for setting in settings if not matches(setting, OF_THE_DATA)]


def require_same_model(stored: Sequence[Setting], recipe: Recipe, sources: Sources) -> None:
    now = {setting.key: setting.value for setting in flatten(recipe.model_dump())}
    for setting in stored:
        key = ".".join(setting.key)
        is_free = matches(setting, OF_TRAINING) or (can_change(key) and key != "execution.history")
        if now.get(setting.key) != setting.value and not is_free:
            raise sources.error(
                key,
                f"the policy that `init` names was trained with {setting.value}. "
                "Leave this setting out, or train without `init`.",
            )


def require_same_robot(recipe: Recipe, dataset: Dataset, sources: Sources) -> None:
    if (stored := read_init(recipe, sources)) is None:
        return
    spec, frame = stored.spec, dataset.example()
    sizes = {
        camera: within(frame["images"][camera].shape[:2], recipe.data.side_of(place))
        for place, camera in enumerate(spec.cameras)
    }
    rate = dataset.fps
    is_same_rate = not (rate and spec.fps) or abs(rate / spec.fps - 1) < SAME_RATE
    for what, theirs, ours in (
        ("images of the sizes", spec.cameras, sizes),
        ("a state of the width", spec.state, len(frame["state"])),
        ("actions of the width", spec.action, len(frame["action"])),
        ("the state's columns", spec.state_names, list(dataset.state_names)),
        ("the action's columns", spec.action_names, list(dataset.action_names)),
        ("the frame rate", spec.fps, spec.fps if is_same_rate else rate),
    ):
        if theirs and ours and theirs != ours:
            raise sources.error(
                "init",
                f"that policy was trained on {what} {theirs}, and this run has {ours}. "
                "Use its recipe and data from the same robot, or train without `init`.",
            )

"""Checks that a recipe and its data suit the policy that `init` names. This needs no torch."""

from collections.abc import Sequence
from pathlib import Path

from composer.data.dataset import SAME_RATE, Dataset
from composer.data.images import within
from composer.policy.config import CONFIG, read_stored
from composer.policy.settings import load_evaluation
from composer.recipe.changes import can_change
from composer.recipe.layers import Setting, flatten
from composer.recipe.loader import validate
from composer.recipe.model import Model
from composer.recipe.origins import matches
from composer.recipe.schema import Recipe
from composer.recipe.sources import Sources
from composer.system.errors import InputError

OF_THE_DATA = "world.frames world.names"
"""These say how to label the data, so they come from the new recipe."""
OF_TRAINING = (
    "head.dropout router.swaps text.noise selector.decoys selector.relaxed selector.exploration "
    "selector.temperature selector.noise data.action_offset head.error router.token_dropout"
)
"""These shape no weight, so they may change."""


def stored_settings(init: Setting | None) -> list[Setting]:
    """The settings that a run takes over from the policy that `init` names."""
    if init is None:
        return []
    try:
        stored = read_stored(init.value)
    except InputError as error:
        raise InputError(f"{init.place}: init: {error}") from None
    file, spec = stored.folder / CONFIG, stored.spec
    # An older format lacks the later keys, which must get their defaults and not the recipe's.
    sections = validate(Model, Sources(file, list(flatten(stored.model, (), file)))).model_dump()
    sections["data"] = {"cameras": list(spec.cameras) or None}
    sections["data"] |= {"action_offset": spec.action_offset} if spec.action_offset else {}
    return [s for s in flatten(sections, (), file) if not matches(s, OF_THE_DATA)]


def stored_world(recipe: Recipe) -> list[Setting]:
    """The `evaluation.env` and the environment's options of the run that `init` names."""
    assert recipe.init
    settings, folder = (
        load_evaluation(Path(recipe.init), []).evaluation,
        read_stored(recipe.init).folder,
    )
    world = settings.model_dump(include={"env", *settings.options}, exclude_none=True)
    return list(flatten({"evaluation": world}, (), folder / CONFIG))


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
    if recipe.init is None:
        return
    spec, frame = read_stored(recipe.init).spec, dataset.example()
    if frame["images"] and not spec.cameras:
        raise sources.error(
            "init", "that policy has no camera, and this data has. Train without `init`."
        )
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

"""From a recipe to the episodes that it trains on."""

import numpy as np

from composer.data import open_dataset
from composer.data.calvin import CAMERA_KEYS
from composer.data.dataset import Dataset
from composer.errors import InputError, suggest
from composer.recipe.loader import Sources
from composer.recipe.schema import Recipe


def open_named_data(recipe: Recipe, sources: Sources) -> Dataset | None:
    """The dataset at `data.root`, if there is one. Recordings are in CALVIN's layout."""
    if recipe.data.root is None:
        _check_fit(recipe, sources, list(CAMERA_KEYS), action=7, state=15)
        return None
    try:
        dataset = open_dataset(recipe.data.root)
        dataset.held_out()
        frame = dataset[0][0]
    except InputError as error:
        raise sources.error("data.root", error) from None
    _check_fit(
        recipe,
        sources,
        list(frame["images"]),
        action=len(frame["action"]),
        state=len(frame["state"]),
    )
    return dataset


def announcement(named: Dataset | None) -> str:
    if named is None:
        return (
            "No data.root was given, so this run uses the built-in tabletop world. "
            "Its success rate is no CALVIN score."
        )
    return f"Data: {named.description}, from {named.root}"


def training_data(recipe: Recipe, named: Dataset | None) -> Dataset:
    """The named dataset or else a recording, cut to `data.fraction`."""
    if (dataset := named) is None:
        from composer.envs.tabletop.recorder import cached_recording

        assert recipe.data.demonstrations is not None
        dataset = open_dataset(cached_recording(recipe.data.demonstrations))
    count = max(1, round(recipe.data.fraction * len(dataset)))
    kept = np.random.default_rng(0).permutation(len(dataset))[:count]
    dataset.spans = [dataset.spans[index] for index in sorted(kept)]
    return dataset


def _check_fit(recipe: Recipe, sources: Sources, cameras: list[str], **widths: int) -> None:
    if not cameras:
        raise sources.error("data.root", "the dataset has no camera, and a policy needs one.")
    for camera in recipe.data.cameras or []:
        if camera not in cameras:
            raise sources.error(
                "data.cameras", f"the data has no camera '{camera}'. {suggest(camera, cameras)}"
            )
    for skill in recipe.router.skills if isinstance(recipe.router.skills, list) else []:
        for name, column in (("action", max(skill.columns)), ("state", skill.state_column or 0)):
            if column >= widths[name]:
                raise sources.error(
                    "router.skills",
                    f"'{skill.name}' uses column {column}, but the {name} has {widths[name]} "
                    "columns, counted from 0. Describe this robot's own skills.",
                )

"""From a recipe to the episodes that it trains on."""

import numpy as np

from composer.data import open_dataset
from composer.data.calvin import CAMERA_SIDES
from composer.data.dataset import Dataset
from composer.envs.catalogue import BUILT_IN, CALVIN, at_hand, require_installed
from composer.envs.recordings import cached_recording
from composer.errors import InputError
from composer.recipe.loader import Sources
from composer.recipe.schema import Recipe
from composer.recipe.suitability import check_fit, check_mirror, check_rollouts


def open_named_data(recipe: Recipe, sources: Sources) -> Dataset | None:
    """The dataset at `data.root`, if there is one. Checks that the recipe fits the data."""
    if recipe.data.root is None:
        world = BUILT_IN[recipe.data.record]
        check_fit(recipe, sources, list(world.cameras), action=world.action, state=world.state)
        require_installed(world.simulator)
        check_rollouts(recipe, sources, world.simulator)
        return None
    try:
        dataset = open_dataset(recipe.data.root)
        dataset.held_out()
        frame = dataset[0][0]
    except InputError as error:
        raise sources.error("data.root", error) from None
    check_fit(
        recipe,
        sources,
        list(frame["images"]),
        action=len(frame["action"]),
        state=len(frame["state"]),
    )
    check_mirror(recipe, sources, frame["images"])
    sides = {camera: len(image) for camera, image in frame["images"].items()}
    if dataset.simulator == CALVIN and sides != CAMERA_SIDES:
        dataset.simulator = None  # Another robot's data, in CALVIN's layout.
    check_rollouts(recipe, sources, at_hand(dataset.simulator))
    return dataset


def announcement(recipe: Recipe, named: Dataset | None) -> str:
    if named is None:
        return (
            f"No data.root was given, so this run uses scripted {recipe.data.record} episodes. "
            "Its success rate is no CALVIN score, and compares with no published one."
        )
    return f"Data: {named.description}, from {named.root}"


def training_data(recipe: Recipe, named: Dataset | None) -> Dataset:
    """The named dataset or else a recording, cut to `data.fraction`."""
    if (dataset := named) is None:
        assert recipe.data.demonstrations is not None
        dataset = open_dataset(cached_recording(recipe.data.record, recipe.data.demonstrations))
    count = max(1, round(recipe.data.fraction * len(dataset)))
    kept = np.random.default_rng(0).permutation(len(dataset))[:count]
    dataset.spans = [dataset.spans[index] for index in sorted(kept)]
    return dataset

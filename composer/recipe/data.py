"""From a recipe to the episodes that it trains on."""

import re
from collections.abc import Sequence

import numpy as np

from composer.data import open_dataset
from composer.data.calvin import CAMERA_SIDES
from composer.data.dataset import Dataset, Span
from composer.data.mix import Mix
from composer.envs.catalogue import BUILT_IN, CALVIN, at_hand, require_installed
from composer.envs.recordings import cached_recording
from composer.errors import InputError
from composer.recipe.schema import Data, Recipe
from composer.recipe.sources import Sources
from composer.recipe.suitability import check_fit, check_mirror, check_rollouts

MOVING = re.compile("wrist|hand|gripper|ego|head", re.IGNORECASE)


def open_split(root: str, settings: Data) -> Dataset:
    """With the episodes that are kept from training marked: the format's own, or else a share."""
    return _split(open_dataset(root, settings.state), settings)


def open_named_data(recipe: Recipe, sources: Sources) -> Dataset | None:
    """The dataset at `data.root`, if there is one. Checks that the recipe fits the data."""
    if recipe.data.root is None:
        world = BUILT_IN[recipe.data.record]
        check_fit(recipe, sources, list(world.cameras), action=world.action, state=world.state)
        require_installed(world.simulator)
        check_rollouts(recipe, sources, at_hand(world.simulator, recipe.evaluation))
        return None
    try:
        dataset = open_split(recipe.data.root, recipe.data)
        frame = dataset.example()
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
    check_rollouts(recipe, sources, at_hand(dataset.simulator, recipe.evaluation))
    try:
        training_part(recipe.data, dataset)
    except InputError as error:
        raise sources.error("data.mix" if recipe.data.mix else "data.root", error) from None
    return dataset


def announcement(recipe: Recipe, named: Dataset | None) -> str:
    if named is None:
        return (
            f"No data.root was given, so this run uses scripted {recipe.data.record} episodes. "
            "Its success rate is no CALVIN score, and compares with no published one."
        )
    lines = [f"Data: {named.description}, from {named.root}"]
    return "\n".join(lines + [f"Note: {note}" for note in named.notes])


def named_or_recorded(settings: Data, named: Dataset | None) -> Dataset:
    if named is not None:
        return named
    assert settings.demonstrations is not None
    root = cached_recording(settings.record, settings.demonstrations, settings.cameras)
    return open_split(str(root), settings)


def cameras_of(settings: Data, dataset: Dataset) -> list[str]:
    """Traces show the first, so those whose names say that they move come last."""
    names = dataset.example()["images"]
    return settings.cameras or sorted(names, key=lambda name: bool(MOVING.search(name)))


def training_part(settings: Data, dataset: Dataset) -> Dataset:
    """Without what is held out, cut to `data.fraction`, and with `data.mix` added."""
    parts = []
    for whole in [dataset, *(open_split(other.root, settings) for other in settings.mix)]:
        if not (spans := [span for span in whole.spans if span.number not in whole.reserved]):
            raise InputError(f"Every episode of '{whole.root}' is held out. Keep some to train on.")
        parts.append(whole.only(_share(spans, settings.fraction) or spans[:1]))
        if settings.play:
            parts[-1].play = _share(whole.unannotated(), settings.play)
    if not settings.mix:
        return parts[0]
    weights = [1.0, *(other.weight for other in settings.mix)]
    return Mix(parts, weights, cameras_of(settings, dataset))


def _split(dataset: Dataset, settings: Data) -> Dataset:
    if dataset.held_out() is None:
        dataset.reserved = frozenset(s.number for s in _share(dataset.spans, settings.held_out, 1))
    return dataset


def _share(spans: Sequence[Span], share: float, seed: int = 0) -> list[Span]:
    """The same in every run."""
    kept = np.random.default_rng(seed).permutation(len(spans))[: round(share * len(spans))]
    return [spans[index] for index in sorted(kept)]

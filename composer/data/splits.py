"""Chooses the episodes and cameras to train on, and the episodes to hold out."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence

import numpy as np

from composer.data.camera_motion import moving_cameras
from composer.data.dataset import Dataset, Span
from composer.data.mix import Mix
from composer.recipe.data import EPISODE_CHOICE, Data
from composer.system.errors import InputError


def cameras_of(settings: Data, dataset: Dataset) -> list[str]:
    """The cameras to train on. Unless the user orders them, those that move come last."""
    names = settings.cameras or list(dataset.example()["images"])
    if settings.cameras or len(names) < 2:
        return names
    return sorted(names, key=moving_cameras(dataset).__contains__)


def training_part(settings: Data, dataset: Dataset, mixed_in: Sequence[Dataset] = ()) -> Dataset:
    """The episodes to train on: `data.fraction` of those not held out, with `data.mix` added."""
    parts = []
    for whole in [dataset, *mixed_in]:
        if not (spans := [span for span in whole.spans if span.number not in whole.reserved]):
            raise InputError(f"Every episode of '{whole.root}' is held out. Keep some to train on.")
        parts.append(whole.only(_share(spans, settings.fraction) or spans[:1]))
        if settings.play:
            parts[-1].play = _share(whole.unannotated(), settings.play)
    return Mix(parts[0], parts[1:], settings) if mixed_in else parts[0]


def chosen_episodes(dataset: Dataset, entries: Sequence[int | str]) -> Dataset:
    """The episodes that `data.episodes` names, by the dataset's own numbers."""
    if not entries:
        return dataset
    numbers = sorted(span.number for span in dataset.spans)
    chosen, excluded = set[int](), set[int]()
    for entry in entries:
        found = EPISODE_CHOICE.fullmatch(str(entry))
        assert found, "The recipe's schema has checked the entry."
        first, last = int(found[2]), int(found[3] or found[2])
        if not (named := numbers[bisect_left(numbers, first) : bisect_right(numbers, last)]):
            raise InputError(
                f"'{entry}' names no episode of '{dataset.root}', whose {len(numbers)} episodes "
                f"have numbers from {numbers[0]} to {numbers[-1]}. Correct data.episodes."
            )
        (excluded if found[1] else chosen).update(named)
    if not (kept := (chosen or set(numbers)) - excluded):
        raise InputError(f"data.episodes leaves no episode of '{dataset.root}'. Exclude fewer.")
    return dataset.only(span for span in dataset.spans if span.number in kept)


def with_held_out(dataset: Dataset, settings: Data) -> Dataset:
    """Marks the episodes that are kept from training: the format's own, or else a share."""
    dataset.has_own_split = dataset.held_out() is not None
    if not dataset.has_own_split:
        dataset.reserved = frozenset(s.number for s in _share(dataset.spans, settings.held_out, 1))
    return dataset


def _share(spans: Sequence[Span], share: float, seed: int = 0) -> list[Span]:
    """A random share of the spans, in their order. It is the same in every run."""
    kept = np.random.default_rng(seed).permutation(len(spans))[: round(share * len(spans))]
    return [spans[index] for index in sorted(kept)]

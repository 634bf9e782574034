"""Chooses the episodes and cameras to train on, and the episodes to hold out."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence

import numpy as np

from composer.data.dataset import Dataset, Span
from composer.data.mix import Mix
from composer.recipe.data import EPISODE_CHOICE, Data
from composer.system.errors import InputError

MOVING = re.compile("wrist|hand|gripper|ego|head", re.IGNORECASE)


def cameras_of(settings: Data, dataset: Dataset) -> list[str]:
    """Traces show the first, so those whose names say that they move come last."""
    names = dataset.example()["images"]
    return settings.cameras or sorted(names, key=lambda name: bool(MOVING.search(name)))


def training_part(settings: Data, dataset: Dataset, mixed_in: Sequence[Dataset] = ()) -> Dataset:
    """Without what is held out, cut to `data.fraction`, and with those of `data.mix` added."""
    parts = []
    for whole in [dataset, *mixed_in]:
        if not (spans := [span for span in whole.spans if span.number not in whole.reserved]):
            raise InputError(f"Every episode of '{whole.root}' is held out. Keep some to train on.")
        parts.append(whole.only(_share(spans, settings.fraction) or spans[:1]))
        if settings.play:
            parts[-1].play = _share(whole.unannotated(), settings.play)
    if not settings.mix:
        return parts[0]
    weights = [1.0, *(other.weight for other in settings.mix)]
    return Mix(parts, weights, cameras_of(settings, dataset))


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
    if dataset.held_out() is None:
        dataset.reserved = frozenset(s.number for s in _share(dataset.spans, settings.held_out, 1))
    return dataset


def _share(spans: Sequence[Span], share: float, seed: int = 0) -> list[Span]:
    """A random share of the spans, in their order. It is the same in every run."""
    kept = np.random.default_rng(seed).permutation(len(spans))[: round(share * len(spans))]
    return [spans[index] for index in sorted(kept)]

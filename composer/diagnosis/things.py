"""Recognises objects by their look, and learns from demonstrations which ones a word asks for."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from math import dist

import numpy as np
from pydantic import PositiveFloat

from composer.policy.envelope import Facts
from perception.metrics import owners
from perception.names import phrases_in

SAME_HUE = 0.075
"""The distance between the shares of red, green and blue within which two slots may be alike."""
SHADE = 1.8
"""The factor by which a shadow may change an object's brightness."""
SAME_NAME = 1.5
"""Multiplies that distance if their names agree, since shade changes colours and seldom names."""
BLACK = 5
"""Levels added to each colour, since the hue of a nearly black pixel is noise."""
SMALLEST, LARGEST = 0.4, 3.0
"""The factors by which occlusion and perspective may change an object's area."""
RELIABLE = 0.8
"""A word asks for an object that is chosen in this share of the demonstrations that have it."""
ANY_WORD = ""
"""Every instruction has this word. It asks for the objects that every demonstration concerns."""


class Thing(Facts):
    """What a slot shows."""

    name: str
    colour: tuple[float, float, float]
    area: PositiveFloat
    """As a share of the image."""
    is_chosen: bool = True
    centre: tuple[float, float] = (0, 0)
    """Its row and column, in the units in which `area` is measured."""

    def is_like(self, other: "Thing") -> bool:
        reach = SAME_HUE * (SAME_NAME if self.name and self.name == other.name else 1)
        own, its = (sum(thing.colour) + 3 * BLACK for thing in (self, other))
        hues = [(level + BLACK) / own for level in self.colour]
        distance = dist(hues, [(level + BLACK) / its for level in other.colour])
        is_as_large = SMALLEST < other.area / self.area < LARGEST
        return distance < reach and 1 / SHADE < own / its < SHADE and is_as_large


def things_in(
    image: np.ndarray, masks: np.ndarray, names: Sequence[str], chosen: Collection[int]
) -> list[Thing]:
    """One for each slot that has pixels in the image. `masks` run from 0 to 1."""
    return [
        Thing(
            name=names[slot] if names else "",
            colour=np.median(image[mask], axis=0).tolist(),
            area=mask.mean(),
            is_chosen=slot in chosen,
            centre=(np.argwhere(mask).mean(0) / mask.size**0.5).tolist(),
        )
        for slot, mask in enumerate(owners(masks))
        if mask.any()
    ]


def words_in(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))


def naming_words(instruction: str) -> list[str]:
    """The words of its noun phrases, in order."""
    return [*dict.fromkeys(" ".join(phrases_in(instruction)).split()), ANY_WORD]


def learn_words(demonstrations: Sequence[tuple[str, list[Thing]]]) -> dict[str, Thing]:
    """The object that each word asks for, from instructions and the things chosen under them.

    Frequent words come first, and a word counts only if it explains choices that they do not.
    So "tower" does not come to mean the red block, which happened to be in every tower.
    """
    uses = defaultdict(list)
    for number, (instruction, _) in enumerate(demonstrations):
        for word in naming_words(instruction):
            uses[word].append(number)
    chosen = {(n, k): t for n, (_, own) in enumerate(demonstrations) for k, t in enumerate(own)}
    meanings, explained = {}, set[tuple[int, int]]()
    for word, numbers in sorted(uses.items(), key=lambda use: (-len(use[1]), use[0])):
        left = {key: t for key, t in chosen.items() if key[0] in numbers and key not in explained}
        alike = {key: [k for k in left if thing.is_like(left[k])] for key, thing in left.items()}
        hits = {key: len({number for number, _ in keys}) for key, keys in alike.items()}
        # One more than there are, so that a word needs several demonstrations.
        if hits and max(hits.values()) >= RELIABLE * (len(numbers) + 1):
            members = alike[max(hits, key=hits.__getitem__)]
            meanings[word] = _typical([left[key] for key in members])
            explained.update(members)
    return meanings


def asked_for(instruction: str, meanings: dict[str, Thing]) -> list[Thing]:
    return [meanings[word] for word in naming_words(instruction) if word in meanings]


def _typical(things: list[Thing]) -> Thing:
    names = [thing.name for thing in things]
    return Thing(
        name=max(names, key=names.count),
        colour=np.median([thing.colour for thing in things], axis=0).tolist(),
        area=float(np.median([thing.area for thing in things])),
    )

"""Compares an episode's states and images with those of the demonstrations."""

from collections import Counter
from functools import cached_property
from math import log

import numpy as np
from scipy.ndimage import gaussian_filter

from composer.data.angles import shortest
from composer.data.images import decoded, resized
from composer.diagnosis.digest import Demonstration, Digest, View, small_jpeg
from composer.diagnosis.things import words_in
from composer.policy.spec import Spec

THUMBNAIL = (48, 48)
CHANGED_SHARE = 0.7
"""Two images' colours differ by this quantile of their pixels' differences, so that objects which
lie elsewhere count for nothing, and the light and the table for much."""
DETAIL, FAINT = 3, 0.004
"""A pixel's pattern is whether it is brighter than its surroundings, of this many pixels. That
does not depend on the light, and changes when the camera moves. A fainter contrast counts less."""
STRANGE_COLOURS, LEAST_COLOURS, STRANGE_PATTERN = 1.5, 12, 0.12
"""An image is strange if its colours are this many times as far from any demonstration's as is
usual and at least this many levels, or if its pattern correlates this much less than is usual."""
USUAL = 0.95
"""The usual distance is this quantile of those from each demonstration to the nearest other."""
SAME_TASK = 0.8
"""Demonstrations are of the episode's task if their words fit it this nearly as well as any's."""


def state_distances(spec: Spec, states: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Each state against each other one: the largest gap in a column, as a share of its range."""
    ranges = np.array([column.high - column.low for column in spec.bounds.state])
    if spec.envelope is None:
        ranges = np.ptp(others, axis=0)
    gaps = (abs(shortest(others - state, spec.state_periods)) for state in states)
    return np.array(
        [(gap / np.where(ranges > 0, ranges, np.inf)).max(-1, initial=0) for gap in gaps]
    )


class Likeness:
    def __init__(self, digest: Digest, spec: Spec) -> None:
        self.digest, self.spec = digest, spec
        self.views = [(shown, view) for shown in digest.demonstrations for view in shown.views]

    def strangeness(self, image: np.ndarray) -> str:
        """In what way a first image is unlike those of all demonstrations, or else ""."""
        if self._usual is None:
            return ""
        # The demonstrations' frames have been through this, which changes faint patterns.
        colours, pattern = self._distances(_thumbnail(decoded(small_jpeg(image)))).min(1)
        if colours > max(STRANGE_COLOURS * self._usual[0], LEAST_COLOURS):
            return "No demonstration has these colours. The light or the table may have changed."
        if pattern > self._usual[1] + STRANGE_PATTERN:
            return "The background lines up with no demonstration's. The camera may have moved."
        return ""

    def nearest(
        self, instruction: str, state: np.ndarray, image: np.ndarray
    ) -> tuple[Demonstration, View]:
        """Of the demonstrations with the most similar instruction, the most similar frame."""
        states = np.array([view.state for _, view in self.views])
        distances = _ranks(state_distances(self.spec, state[None], states)[0])
        if image.size:
            differences = abs(self._thumbnails - _thumbnail(image)).mean((1, 2, 3))
            distances += _ranks(differences)
        fits = self._word_fits(instruction)
        return self.views[np.where(fits >= SAME_TASK * fits.max(), distances, np.inf).argmin()]

    def _word_fits(self, instruction: str) -> np.ndarray:
        """For each view, the words that it shares with the instruction. Rare ones weigh more."""
        own, said = words_in(instruction), [words_in(shown.instruction) for shown, _ in self.views]
        counts = Counter(word for words in said for word in words)
        return np.array([sum(log(len(said) / counts[w]) for w in own & words) for words in said])

    def _distances(self, thumbnail: np.ndarray) -> np.ndarray:
        """In colours and in pattern, to the first frame of each demonstration."""
        thumbnails, patterns = self._firsts
        differences = abs(thumbnails - thumbnail).max(-1).reshape(len(thumbnails), -1)
        rank = int(CHANGED_SHARE * differences.shape[1])
        colours = np.partition(differences, rank, axis=1)[:, rank]
        return np.stack([colours, 1 - patterns @ _pattern(thumbnail)])

    @cached_property
    def _firsts(self) -> tuple[np.ndarray, np.ndarray]:
        thumbnails = [_thumbnail(shown.views[0].image) for shown in self.digest.demonstrations]
        return np.stack(thumbnails), np.stack([*map(_pattern, thumbnails)])

    @cached_property
    def _thumbnails(self) -> np.ndarray:
        return np.stack([_thumbnail(view.image) for _, view in self.views])

    @cached_property
    def _usual(self) -> np.ndarray | None:
        if not self.spec.cameras or len(self.digest.demonstrations) < 2:
            return None
        nearest = [
            np.delete(self._distances(thumbnail), n, axis=1).min(1)
            for n, thumbnail in enumerate(self._firsts[0])
        ]
        return np.quantile(nearest, USUAL, axis=0)


def _thumbnail(image: np.ndarray) -> np.ndarray:
    return resized(image, THUMBNAIL).astype(np.int16)


def _pattern(thumbnail: np.ndarray) -> np.ndarray:
    """A vector of unit length, or zero for a flat image."""
    brightness = np.log(thumbnail.mean(-1) + 10)
    signs = (brightness - gaussian_filter(brightness, DETAIL)).clip(-FAINT, FAINT).ravel()
    return signs / max(float(np.linalg.norm(signs)), FAINT)


def _ranks(values: np.ndarray) -> np.ndarray:
    """Ranks let distances in different units be added."""
    return np.sort(values).searchsorted(values).astype(float)

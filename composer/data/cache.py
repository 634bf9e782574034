"""The frames to train on, from the cache: episodes, their rows, and a digest of it all."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from composer.data.cache_entry import CacheEntry, digest
from composer.data.dataset import Dataset, Span
from composer.data.findings import findings, sound
from composer.data.images import within
from composer.data.sampler import Sampler
from composer.recipe.data import Data
from composer.system.errors import InputError

MOST_ROWS = 200_000
"""Statistics use at most this many rows, so that their memory does not grow with the dataset."""


class FrameCache:
    """Has one row for each distinct frame. Each dataset of a mix is cached by itself, so that
    one which was trained on before is not decoded again."""

    def __init__(
        self, dataset: Dataset, cameras: Sequence[str], settings: Data | None = None
    ) -> None:
        settings, example, stretches = settings or Data(), dataset.example(), dataset.stretches()
        self.image_shapes = {
            camera: (*within(example["images"][camera].shape[:2], settings.side_of(place)), 3)
            for place, camera in enumerate(cameras)
        }
        self._starts = np.array([ids.start for ids in stretches])
        self._rows = np.cumsum([0, *map(len, stretches)])
        sources = dataset.sources()
        self.entries = [CacheEntry(source, self.image_shapes) for source in sources.values()]
        self._entry_rows = np.cumsum([0, *(entry.length for entry in self.entries)])

        faults = [
            fault._replace(first=start + fault.first, last=start + fault.last)
            for start, entry in zip(sources, self.entries, strict=True)
            for fault in entry.faults()
        ]
        faults = [f for f in faults if f.harmful and (settings.judge_cameras or not f.of_camera)]
        self.offset = settings.action_offset
        self.episodes = self._usable(sound(dataset.spans, faults, settings.faults))
        spoilt = {finding.span for finding in findings(dataset.play, faults)}
        self.play = self._usable([span for span in dataset.play if span not in spoilt])
        if not self.episodes:
            raise InputError(f"No episode is longer than data.action_offset={self.offset}.")
        content = hashlib.sha256(b"".join(entry.checksums() for entry in self.entries))
        self.key = digest(
            content.hexdigest(), self.offset, *map(_by_position, (self.episodes, self.play))
        )
        """A digest of the training data's content, which names checkpoints. Paths do not count."""
        self.first_rows, self.lengths = self._places(self.episodes)
        self.last_rows = self.first_rows + self.lengths - 1
        self.instructions = [span.instruction for span in self.episodes]
        self._map()

    def __len__(self) -> int:
        return int(self._rows[-1])

    def __getstate__(self) -> dict[str, object]:
        """Leaves out the mapped arrays, which a loader's process maps for itself."""
        own = ("state", "action")
        return {name: value for name, value in vars(self).items() if name not in own}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        self._map()

    def sampler(self, seed: list[int], with_play: bool = False) -> Sampler:
        spans = [*self.episodes, *self.play] if with_play else self.episodes
        return Sampler(*self._places(spans), seed, np.array([span.weight for span in spans]))

    def typical_rows(self) -> np.ndarray:
        """The episodes' rows in order. A large dataset gives an evenly spaced sample of them."""
        stride = -(-self.lengths.sum() // MOST_ROWS)
        drawn, ends = np.arange(0, self.lengths.sum(), stride), self.lengths.cumsum()
        episode = ends.searchsorted(drawn, side="right")
        return np.unique(drawn + (self.first_rows + self.lengths - ends)[episode])

    def images(self, camera: str, rows: np.ndarray) -> np.ndarray:
        flat = rows.ravel()
        images = np.empty((rows.size, *self.image_shapes[camera]), np.uint8)
        for entry, first in zip(self.entries, self._entry_rows.tolist(), strict=False):
            own = np.flatnonzero((flat >= first) & (flat < first + entry.length))
            entry.read(camera, ((int(flat[n]) - first, images[n]) for n in own))
        return images.reshape(*rows.shape, *images.shape[1:])

    def _map(self) -> None:
        self.state, action = (
            np.concatenate(parts) if len(parts) > 1 else parts[0]
            for parts in ([e.vectors(kind) for e in self.entries] for kind in ("state", "action"))
        )
        self.action = action[self.offset :]

    def _usable(self, spans: Sequence[Span]) -> list[Span]:
        """Cuts spans where the instruction changes, and drops the frames left without an action."""
        pieces = (piece for span in spans for piece in span.pieces())
        return [
            replace(piece, ids=piece.ids[: len(piece.ids) - self.offset])
            for piece in pieces
            if len(piece.ids) > self.offset
        ]

    def _places(self, spans: Sequence[Span]) -> tuple[np.ndarray, np.ndarray]:
        """Each span's first row, and its length."""
        starts, lengths = np.array([(span.ids.start, len(span.ids)) for span in spans]).T
        stretch = self._starts.searchsorted(starts, side="right") - 1
        return self._rows[stretch] + starts - self._starts[stretch], lengths


def _by_position(spans: Sequence[Span]) -> str:
    """The spans as text. What the dataset calls an episode has no effect on training."""
    return str([replace(span, number=span.position) for span in spans])

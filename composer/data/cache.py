"""Any dataset's frames, decoded once into flat files outside the dataset's folder."""

import hashlib
import json
import math
import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np

from composer.data.cache_upkeep import Lease, discard, remove_dead
from composer.data.dataset import Dataset, Frame, Span
from composer.data.findings import findings, sound
from composer.data.images import resized, within
from composer.data.sampler import Sampler
from composer.data.screening import Fault, screen
from composer.recipe.data import Data
from composer.system.atomic import building, in_turn, require_space
from composer.system.console import console
from composer.system.errors import InputError
from composer.system.folders import cache_folder

VERSION = 5
"""Raised whenever frames are read or screened differently, so that older entries are not used."""
SUMMARY = "summary.json"
MOST_ROWS = 200_000
"""Statistics use at most this many rows, so that their memory does not grow with the dataset."""


class FrameCache:
    """Holds one row for each distinct frame, on disk. The first use screens and decodes them."""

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
        versions, shapes = dataset.versions(), [*self.image_shapes.items()]
        stored = _digest(VERSION, versions, dataset.variant(), str(stretches), shapes)
        self._row_bytes = {
            "state": 4 * example["state"].size,
            "action": 4 * example["action"].size,
            **{f"camera{n}": math.prod(s) for n, s in enumerate(self.image_shapes.values())},
        }
        remove_dead(cache_folder() / "frames", partial(_is_outdated, versions))
        self._open(cache_folder() / "frames" / stored, dataset, versions)

        summary = json.loads((self.folder / SUMMARY).read_bytes())
        faults = [Fault(*fault) for fault in summary["faults"]]
        faults = [f for f in faults if f.harmful and (settings.judge_cameras or not f.of_camera)]
        self.offset = settings.action_offset
        self.episodes = self._usable(sound(dataset.spans, faults, settings.faults))
        spoilt = {finding.span for finding in findings(dataset.play, faults)}
        self.play = self._usable([span for span in dataset.play if span not in spoilt])
        if not self.episodes:
            raise InputError(f"No episode is longer than data.action_offset={self.offset}.")
        self.key = _digest(
            summary["content"], self.offset, *map(_by_position, (self.episodes, self.play))
        )
        """A digest of the training data's content, which names checkpoints. Paths do not count."""
        self.first_rows, self.lengths = self._places(self.episodes)
        self.instructions = [span.instruction for span in self.episodes]
        self._map()

    def __len__(self) -> int:
        return int(self._rows[-1])

    def __getstate__(self) -> dict[str, object]:
        """Leaves out the mapped arrays, which a loader's process maps for itself, and the lease."""
        own = ("state", "action", "_lease")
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
        """Reads images. They are not mapped, so memory does not grow with the data."""
        images = np.empty((rows.size, *self.image_shapes[camera]), np.uint8)
        number = list(self.image_shapes).index(camera)
        with (self.folder / f"camera{number}.bin").open("rb", buffering=0) as file:
            for row, image in zip(rows.ravel().tolist(), images, strict=True):
                file.seek(row * image.nbytes)
                if file.readinto(image.data) != image.nbytes:
                    raise InputError(f"The cache '{self.folder}' was cut short. Add --resume.")
        return images.reshape(*rows.shape, *images.shape[1:])

    def _open(self, usual: Path, dataset: Dataset, versions: dict[str, str]) -> None:
        """Sets `folder` to a whole entry, which is built if need be, and leases it."""
        for attempt in count():
            self.folder = usual.with_name(f"{usual.name}-{attempt}") if attempt else usual
            with in_turn(self.folder):
                if self.folder.exists() and not self._is_whole():
                    console.print(f"The cache '{self.folder}' is damaged, and is built again.")
                    if not discard(self.folder):
                        continue  # It is in use, so the new one goes beside it.
                if not self.folder.exists():
                    with building(self.folder) as folder:
                        self._fill(folder, dataset, versions)
                self._lease = Lease(self.folder)
                return

    def _map(self) -> None:
        self.state, action = (
            np.asarray(np.memmap(self.folder / name, np.float32, "r")).reshape(len(self), -1)
            for name in ("state.bin", "action.bin")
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

    def _is_whole(self) -> bool:
        try:
            json.loads((self.folder / SUMMARY).read_bytes())
            return all(
                (self.folder / f"{name}.bin").stat().st_size == len(self) * size
                for name, size in self._row_bytes.items()
            )
        except (OSError, ValueError):
            return False

    def _fill(self, folder: Path, dataset: Dataset, versions: dict[str, str]) -> None:
        remedy = "Set COMPOSER_CACHE to a folder on a larger disk, or lower data.largest_side."
        require_space(folder, len(self) * sum(self._row_bytes.values()), remedy)
        files = [folder / f"{name}.bin" for name in self._row_bytes]
        for file, size in zip(files, self._row_bytes.values(), strict=True):
            file.touch()
            os.truncate(file, len(self) * size)
        keep = partial(_write_rows, files, self.image_shapes)
        faults, sums = screen(dataset, [*self.image_shapes], keep, "Checking and caching frames")
        content = hashlib.sha256(b"".join(sums)).hexdigest()
        summary = {"faults": faults, "content": content, "version": VERSION, "sources": versions}
        (folder / SUMMARY).write_text(json.dumps(summary))


def _is_outdated(current: dict[str, str], entry: Path) -> bool:
    """Whether a dataset that the entry was made from is gone, or has since changed."""
    try:
        summary = json.loads((entry / SUMMARY).read_bytes())
    except (FileNotFoundError, ValueError):
        return False  # It is reported as damaged when it is next needed.
    # Entries that name no sources come from a release that takes no leases. They only age out.
    return summary.get("version", VERSION) < VERSION or any(
        current.get(root, version) != version or not Path(root).exists()
        for root, version in summary.get("sources", {}).items()
    )


def _write_rows(
    paths: list[Path], shapes: dict[str, tuple[int, int, int]], frames: Iterator[tuple[int, Frame]]
) -> bytes:
    """Writes frames and returns their checksums. A mapped file would crash on a full disk."""
    checksums = bytearray()
    with ExitStack() as stack:
        files = [stack.enter_context(path.open("r+b")) for path in paths]
        for row, frame in frames:
            parts = [frame["state"].astype(np.float32), frame["action"].astype(np.float32)]
            parts += [resized(frame["images"][name], shape[:2]) for name, shape in shapes.items()]
            for file, content in zip(files, (part.tobytes() for part in parts), strict=True):
                if file.tell() != row * len(content):
                    file.seek(row * len(content))
                file.write(content)
                checksums += zlib.crc32(content).to_bytes(4)
    return bytes(checksums)


def _by_position(spans: Sequence[Span]) -> str:
    """The spans as text. What the dataset calls an episode has no effect on training."""
    return str([replace(span, number=span.position) for span in spans])


def _digest(*facts: object) -> str:
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]

"""Any dataset's frames, decoded once into flat files outside the dataset's folder."""

import hashlib
import json
import math
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from threading import Lock

import numpy as np

from composer.data.dataset import Dataset, Frame, Span
from composer.data.findings import findings, sound
from composer.data.sampler import Sampler
from composer.data.screening import Fault, screen
from composer.errors import InputError
from composer.folders import building, cache_folder, require_space
from composer.images import resized, within
from composer.recipe.schema import Data

VERSION = 2
MOST_ROWS = 200_000
"""For statistics, whose memory must not grow with the dataset."""


class FrameCache:
    """One row for each distinct frame. All of it stays on disk."""

    def __init__(
        self, dataset: Dataset, cameras: Sequence[str], settings: Data | None = None
    ) -> None:
        settings, example, stretches = settings or Data(), dataset.example(), dataset.stretches()
        self.image_shapes = {
            camera: (*within(example["images"][camera].shape[:2], settings.largest_side), 3)
            for camera in cameras
        }
        self._starts = np.array([ids.start for ids in stretches])
        self._rows = np.cumsum([0, *map(len, stretches)])
        stored = _digest(
            VERSION, dataset.fingerprint(), str(stretches), [*self.image_shapes.items()]
        )
        self.folder = cache_folder() / "frames" / stored
        if not self.folder.exists():
            with building(self.folder) as folder:
                self._fill(folder, dataset, example)

        faults = [Fault(*fault) for fault in json.loads((self.folder / "faults.json").read_bytes())]
        faults = [f for f in faults if f.harmful and (settings.judge_cameras or not f.of_camera)]
        self.offset = settings.action_offset
        self.episodes = self._usable(sound(dataset.spans, faults, settings.faults))
        spoilt = {finding.span for finding in findings(dataset.play, faults)}
        self.play = self._usable([span for span in dataset.play if span not in spoilt])
        if not self.episodes:
            raise InputError(f"No episode is longer than data.action_offset={self.offset}.")
        self.key = _digest(stored, self.offset, str(self.episodes), str(self.play))
        """Stands for all that training can learn from the data."""
        self.first_rows, self.lengths = self._places(self.episodes)
        self.instructions = [span.instruction for span in self.episodes]
        self._map()

    def __len__(self) -> int:
        return int(self._rows[-1])

    def __getstate__(self) -> dict[str, object]:
        """A loader's process maps the files for itself."""
        return {
            name: value for name, value in vars(self).items() if name not in ("state", "action")
        }

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        self._map()

    def sampler(self, seed: list[int], with_play: bool = False) -> Sampler:
        spans = [*self.episodes, *self.play] if with_play else self.episodes
        return Sampler(*self._places(spans), seed, np.array([span.weight for span in spans]))

    def typical_rows(self) -> np.ndarray:
        """The episodes' rows in order, or of a large dataset some from all over it."""
        stride = -(-self.lengths.sum() // MOST_ROWS)
        drawn, ends = np.arange(0, self.lengths.sum(), stride), self.lengths.cumsum()
        episode = ends.searchsorted(drawn, side="right")
        return np.unique(drawn + (self.first_rows + self.lengths - ends)[episode])

    def images(self, camera: str, rows: np.ndarray) -> np.ndarray:
        """Read rather than mapped, so that the process's memory does not grow with the data."""
        images = np.empty((rows.size, *self.image_shapes[camera]), np.uint8)
        with self._image_file(self.folder, camera).open("rb", buffering=0) as file:
            for row, image in zip(rows.ravel().tolist(), images, strict=True):
                file.seek(row * image.nbytes)
                if file.readinto(image.data) != image.nbytes:
                    raise InputError(f"The cache '{self.folder}' is cut short. Delete it.")
        return images.reshape(*rows.shape, *images.shape[1:])

    def _map(self) -> None:
        self.state = np.asarray(np.load(self.folder / "state.npy", "r"))
        self.action = np.asarray(np.load(self.folder / "action.npy", "r"))[self.offset :]

    def _usable(self, spans: Sequence[Span]) -> list[Span]:
        """Each has one instruction, and an action for every frame."""
        pieces = (piece for span in spans for piece in span.pieces())
        return [
            replace(piece, ids=piece.ids[: len(piece.ids) - self.offset])
            for piece in pieces
            if len(piece.ids) > self.offset
        ]

    def _places(self, spans: Sequence[Span]) -> tuple[np.ndarray, np.ndarray]:
        starts, lengths = np.array([(span.ids.start, len(span.ids)) for span in spans]).T
        stretch = self._starts.searchsorted(starts, side="right") - 1
        return self._rows[stretch] + starts - self._starts[stretch], lengths

    def _image_file(self, folder: Path, camera: str) -> Path:
        return folder / f"camera{list(self.image_shapes).index(camera)}.bin"

    def _fill(self, folder: Path, dataset: Dataset, example: Frame) -> None:
        sizes = {camera: len(self) * math.prod(s) for camera, s in self.image_shapes.items()}
        remedy = "Set COMPOSER_CACHE to a folder on a larger disk, or lower data.largest_side."
        require_space(folder, sum(sizes.values()), remedy)
        state, action = (
            np.lib.format.open_memmap(folder / f"{name}.npy", "w+", np.float32, (len(self), width))
            for name, width in (
                ("state", example["state"].size),
                ("action", example["action"].size),
            )
        )
        with ExitStack() as stack:
            files = {c: stack.enter_context(self._image_file(folder, c).open("wb")) for c in sizes}
            for camera, file in files.items():
                file.truncate(sizes[camera])
            writing = Lock()

            def keep(row: int, frame: Frame) -> None:
                state[row], action[row] = frame["state"], frame["action"]
                for camera, (height, width, _) in self.image_shapes.items():
                    pixels = resized(frame["images"][camera], (height, width)).tobytes()
                    with writing:
                        files[camera].seek(row * len(pixels))
                        files[camera].write(pixels)

            faults = screen(dataset, list(sizes), keep, "Checking and caching frames")
        state.flush()
        action.flush()
        (folder / "faults.json").write_text(json.dumps(faults))


def _digest(*facts: object) -> str:
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]

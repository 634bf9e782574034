"""One dataset's frames, decoded once into flat files outside the dataset's folder."""

import hashlib
import json
import math
import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np

from composer.data.cache_upkeep import Lease, discard, remove_dead
from composer.data.dataset import Dataset, Frame
from composer.data.images import resized
from composer.data.screening import Fault, screen
from composer.system.atomic import building, in_turn, require_space
from composer.system.console import console
from composer.system.errors import InputError
from composer.system.folders import cache_folder

VERSION = 6
"""Raised whenever frames are read or screened differently, so that older entries are not used."""
SUMMARY, CHECKSUMS = "summary.json", "checksums.bin"

Shapes = dict[str, tuple[int, int, int]]


class CacheEntry:
    """Holds one row for each distinct frame. The first use screens and decodes them."""

    def __init__(self, dataset: Dataset, image_shapes: Shapes) -> None:
        example, stretches, versions = dataset.example(), dataset.stretches(), dataset.versions()
        self.image_shapes, self.length = image_shapes, sum(map(len, stretches))
        self._row_bytes = {
            "state": 4 * example["state"].size,
            "action": 4 * example["action"].size,
            **{f"camera{n}": math.prod(shape) for n, shape in enumerate(image_shapes.values())},
        }
        name = digest(VERSION, versions, dataset.variant(), str(stretches), [*image_shapes.items()])
        remove_dead(cache_folder() / "frames", partial(_is_outdated, versions))
        self._open(cache_folder() / "frames" / name, dataset, versions)

    def __getstate__(self) -> dict[str, object]:
        """A loader's process takes no lease."""
        return {name: value for name, value in vars(self).items() if name != "_lease"}

    def faults(self) -> list[Fault]:
        return [
            Fault(*fault) for fault in json.loads((self.folder / SUMMARY).read_bytes())["faults"]
        ]

    def checksums(self) -> bytes:
        return (self.folder / CHECKSUMS).read_bytes()

    def vectors(self, kind: str) -> np.ndarray:
        """The states or the actions, mapped."""
        mapped = np.memmap(self.folder / f"{kind}.bin", np.float32, "r")
        return np.asarray(mapped).reshape(self.length, -1)

    def read(self, camera: str, wanted: Iterable[tuple[int, np.ndarray]]) -> None:
        """Fills each array with its row's image. Mapped, memory would grow with the data."""
        number = list(self.image_shapes).index(camera)
        with (self.folder / f"camera{number}.bin").open("rb", buffering=0) as file:
            for row, image in wanted:
                file.seek(row * image.nbytes)
                if file.readinto(image.data) != image.nbytes:
                    raise InputError(f"The cache '{self.folder}' was cut short. Add --resume.")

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

    def _is_whole(self) -> bool:
        try:
            json.loads((self.folder / SUMMARY).read_bytes())
            return (self.folder / CHECKSUMS).exists() and all(
                (self.folder / f"{name}.bin").stat().st_size == self.length * size
                for name, size in self._row_bytes.items()
            )
        except (OSError, ValueError):
            return False

    def _fill(self, folder: Path, dataset: Dataset, versions: dict[str, str]) -> None:
        remedy = "Set COMPOSER_CACHE to a folder on a larger disk, or lower data.largest_side."
        require_space(folder, self.length * sum(self._row_bytes.values()), remedy)
        files = [folder / f"{name}.bin" for name in self._row_bytes]
        for file, size in zip(files, self._row_bytes.values(), strict=True):
            file.touch()
            os.truncate(file, self.length * size)
        keep = partial(_write_rows, files, self.image_shapes)
        faults, sums = screen(dataset, [*self.image_shapes], keep, "Checking and caching frames")
        (folder / CHECKSUMS).write_bytes(b"".join(sums))
        summary = {"faults": faults, "version": VERSION, "sources": versions}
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


def _write_rows(paths: list[Path], shapes: Shapes, frames: Iterator[tuple[int, Frame]]) -> bytes:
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


def digest(*facts: object) -> str:
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]

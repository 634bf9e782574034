"""Holds an episode's images and masks outside the heap, so that any length can be traced.

A trace keeps no tensor either. Even small ones, kept from each decision, fragment the heap, which
then grows by half a megabyte a decision.
"""

import io
import weakref
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from tempfile import SpooledTemporaryFile

import numpy as np

from composer.runtime.masks import Masks

BYTES_IN_MEMORY = 2**27
"""A spool moves to a temporary file beyond this. A short episode never touches the disk."""


class Spool:
    """Append-only storage for arrays, which lasts for as long as anything refers to it."""

    def __init__(self, bytes_in_memory: int | None = None) -> None:
        self.file = SpooledTemporaryFile(bytes_in_memory or BYTES_IN_MEMORY)  # noqa: SIM115
        # A robot's last trace is saved while the process exits, so this must stay open until then.
        weakref.finalize(self, self.file.close).atexit = False

    def add(self, arrays: Mapping[str, np.ndarray], deflate: bool = False) -> "SpooledArrays":
        places = {}
        for name, array in arrays.items():
            content = zlib.compress(array.tobytes(), 1) if deflate else array.tobytes()
            offset = self.file.seek(0, io.SEEK_END)
            places[name] = offset, self.file.write(content), array.dtype, array.shape
        return SpooledArrays(self, places, deflate)

    def add_masks(self, masks: Masks) -> Masks:
        """Keeps the masks in 256 levels, as the trace's file does. They are mostly zeros."""
        levels = {camera: np.rint(255 * own).astype(np.uint8) for camera, own in masks.own.items()}
        stored = self.add(levels, deflate=True)
        return _RereadMasks(
            lambda: {camera: own / np.float32(255) for camera, own in stored.items()}, masks.sizes
        )


@dataclass(frozen=True, eq=False)
class SpooledArrays(Mapping[str, np.ndarray]):
    """Arrays by name, each read from the spool whenever it is asked for."""

    spool: Spool
    places: dict[str, tuple[int, int, np.dtype, tuple[int, ...]]]
    """Each array's offset, length in bytes, type and shape."""
    deflated: bool

    def __getitem__(self, name: str) -> np.ndarray:
        offset, length, dtype, shape = self.places[name]
        self.spool.file.seek(offset)
        content = self.spool.file.read(length)
        content = zlib.decompress(content) if self.deflated else content
        return np.frombuffer(content, dtype).reshape(shape)

    def __iter__(self) -> Iterator[str]:
        return iter(self.places)

    def __len__(self) -> int:
        return len(self.places)


class _RereadMasks(Masks):
    """Masks that are not cached: a pass over a long trace would otherwise hold them all."""

    @property
    def own(self) -> dict[str, np.ndarray]:  # type: ignore[override]
        return self.draw()

"""Diffusion Policy's replay buffer: a zarr group with all episodes end to end."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import prod
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile, is_zipfile

import numpy as np

from composer.data.dataset import (
    USUAL_FIELDS,
    Fields,
    Frame,
    Reader,
    Span,
    Unreadable,
    column_names,
)
from composer.data.images import as_rgb, is_rgb, pixel_range
from composer.system import limits
from composer.system.errors import InputError

ENDS = "meta/episode_ends"
DAMAGE = (BadZipFile, OSError, RuntimeError, TypeError, ValueError)


class ReplayBuffer(Reader):
    description = "a Diffusion Policy replay buffer"
    looks_like = f"{description} (a .zarr folder, or a zip of one)"

    def __init__(self, root: Path, fields: Fields = USUAL_FIELDS) -> None:
        super().__init__(root, fields)
        self.store, *others = _stores(root)
        if others:
            raise InputError(
                f"{root} holds several replay buffers. Name one, such as {self.store}."
            )
        self._decoded: dict[str, tuple[int, np.ndarray]] = {}
        try:
            self._index(_open_group(self.store))
        except InputError:
            raise
        except KeyError as error:
            raise InputError(f"{self.store}: the array {error} is missing.") from error
        except DAMAGE as error:
            raise InputError(
                f"{self.store} is not plain numbers ({error}). Get a clean copy, or if a codec is "
                "named here, store the arrays with one of zarr's own."
            ) from error

    @staticmethod
    def recognises(root: Path) -> bool:
        return bool(_stores(root))

    def frames(self, ids: range) -> Iterator[Frame]:
        for frame_id in ids:
            images = {camera: self._image(camera, frame_id) for camera in self.cameras}
            state, action = self.state[frame_id].copy(), self.action[frame_id].copy()
            yield Frame(images=images, state=state, action=action)

    def file_of(self, frame_id: int, camera: str | None = None) -> str:
        return str(self.store / "data" / (camera or ""))

    def files(self) -> Iterator[Path]:
        return (path for path in (self.store, *sorted(self.store.rglob("*"))) if path.is_file())

    def _index(self, group: Any) -> None:
        members = sorted(group["data"].members(max_depth=None), key=lambda member: member[0])
        arrays = {name: array for name, array in members if hasattr(array, "shape")}
        self.origin, self.array_names = dict(group.attrs), set(arrays)
        self.fps = self.origin.get("fps")
        self.cameras = {name: array for name, array in arrays.items() if is_rgb(array.shape)}
        self.notes = [
            f"data/{name} is not RGB, and is left out."
            for name, array in arrays.items()
            if array.ndim == 4 and name not in self.cameras
        ]
        vectors = [name for name, array in arrays.items() if 0 < array.ndim < 4]
        self.choose_fields("state", ["state"], vectors)
        self.choose_fields("action", ["action"], vectors)

        _require_plain(group[ENDS], self.store / ENDS)
        ends = group[ENDS][:].tolist()
        self.spans = [
            Span(range(start, end), number=number)
            for number, (start, end) in enumerate(pairwise([0, *ends]))
            if end > start
        ]
        length = max(ends, default=0)
        for name in (*self.state_fields, *self.action_fields, *self.cameras):
            _require_plain(array := arrays[name], self.store / "data" / name)
            if array.shape[0] < length or array.nchunks_initialized < array.nchunks:
                raise InputError(f"{self.store}: data/{name} lacks frames. Get a whole copy.")
        self.state, self.state_names = _joined(arrays, self.state_fields, length)
        self.action, self.action_names = _joined(arrays, self.action_fields, length)
        self._ranges = {name: pixel_range(array) for name, array in self.cameras.items()}

    def _image(self, camera: str, frame_id: int) -> np.ndarray:
        """The last chunk is kept, since one frame costs as much as all of its chunk."""
        array, kept = self.cameras[camera], self._decoded.get(camera)
        chunk, row = divmod(frame_id, length := array.chunks[0])
        if kept is None or kept[0] != chunk:
            try:
                kept = self._decoded[camera] = chunk, array[chunk * length : (chunk + 1) * length]
            except DAMAGE as error:
                raise Unreadable(self.file_of(frame_id, camera), "a chunk is damaged") from error
        return as_rgb(kept[1][row], *self._ranges[camera])

    def __getstate__(self) -> dict[str, Any]:
        """Copies start with no decoded chunk, which would be slow to send to another process."""
        return vars(self) | {"_decoded": {}}


def write_replay_buffer(
    folder: Path, episodes: Sequence[Sequence[Frame]], origin: dict[str, Any]
) -> None:
    import zarr

    frames = [frame for episode in episodes for frame in episode]
    arrays = {
        f"data/{camera}": np.stack([frame["images"][camera] for frame in frames])
        for camera in frames[0]["images"]
    }
    arrays["data/state"] = np.array([frame["state"] for frame in frames], np.float32)
    arrays["data/action"] = np.array([frame["action"] for frame in frames], np.float32)
    arrays[ENDS] = np.cumsum([len(episode) for episode in episodes])
    group = zarr.open_group(folder, mode="w", zarr_format=2, attributes=origin)
    for name, array in arrays.items():
        chunks = (256, *array.shape[1:])
        group.create_array(name, data=array, chunks=chunks, config={"write_empty_chunks": True})


def _require_plain(array: Any, place: Path) -> None:
    codecs = [*array.filters, *array.compressors]
    if array.dtype.kind not in "biuf" or any("pickle" in repr(codec).lower() for codec in codecs):
        raise InputError(f"{place} is not plain numbers. Get a clean copy.")
    limits.require_frame_within(array.shape[1:], place)
    at_once = array.chunks if array.ndim == 4 else map(max, array.shape, array.chunks)
    limits.require_within(
        prod(at_once) * array.dtype.itemsize, limits.BLOCK_BYTES, place, "bytes at once"
    )


def _joined(
    arrays: dict[str, Any], fields: Sequence[str], length: int
) -> tuple[np.ndarray, list[str]]:
    """The fields side by side, and the columns' names if there is more than one field."""
    widths = {name: prod(arrays[name].shape[1:]) for name in fields}
    values = np.hstack([arrays[name][:length].reshape(length, widths[name]) for name in fields])
    return values, column_names(widths) if len(fields) > 1 else []


def _open_group(store: Path) -> Any:
    import zarr  # Takes half a second, which only this format should cost.

    if store.is_dir():
        return zarr.open_group(store, mode="r")
    return zarr.open_group(zarr.storage.ZipStore(store, mode="r"), mode="r", path=_inside(store))


def _stores(root: Path) -> list[Path]:
    """The replay buffers at or in `root`. A zip counts only where none is unpacked."""
    unpacked = [path for path in (root, *sorted(root.glob("*.zarr"))) if (path / ENDS).exists()]
    zips = (path for path in (root, *sorted(root.glob("*.zip"))) if is_zipfile(path))
    return unpacked or [path for path in zips if _inside(path) is not None]


def _inside(archive: Path) -> str | None:
    """The folder of a zip file that holds a replay buffer, which is "" for its top."""
    try:
        with ZipFile(archive) as file:
            found = (name.partition(f"{ENDS}/") for name in file.namelist())
            return next((folder for folder, ends, _ in found if ends), None)
    except BadZipFile:
        return None

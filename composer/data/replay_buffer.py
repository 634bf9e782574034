"""Diffusion Policy's replay buffer: a zarr group with all episodes end to end."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from composer.data.dataset import Frame, Reader, Span, Unreadable
from composer.system import limits
from composer.system.errors import InputError

ENDS = "meta/episode_ends"


class ReplayBuffer(Reader):
    description = "a Diffusion Policy replay buffer"
    looks_like = f"{description} (a .zarr folder)"

    def __init__(self, root: Path, state: Sequence[str] = ()) -> None:
        import zarr  # Takes half a second, which only this format should cost.

        super().__init__(root)
        self.store, *others = _stores(root)
        if others:
            raise InputError(
                f"{root} holds several replay buffers. Name one, such as {self.store}."
            )
        try:
            group: Any = zarr.open_group(self.store, mode="r")
            arrays = dict(group["data"].arrays()) | {"ends": group[ENDS]}
            used = [arrays[name] for name in ("ends", "state", "action")]
        except KeyError as error:
            raise InputError(f"{self.store}: the array {error} is missing.") from error
        except (OSError, TypeError, ValueError) as error:
            raise InputError(
                f"{self.store} is not plain numbers ({error}). Get a clean copy."
            ) from error
        self.cameras = {name: array for name, array in sorted(arrays.items()) if array.ndim == 4}
        for array in (*used, *self.cameras.values()):
            _require_plain(array, self.store / array.path)
        ends = group[ENDS][:].tolist()
        self.spans = [Span(range(start, end)) for start, end in pairwise([0, *ends]) if end > start]
        for name in ("state", "action", *self.cameras):
            array = arrays[name]
            if array.shape[0] < max(ends, default=0) or array.nchunks_initialized < array.nchunks:
                raise InputError(f"{self.store}: data/{name} lacks frames. Get a whole copy.")
        self.state, self.action = arrays["state"][:], arrays["action"][:]
        self.origin, self.array_names = dict(group.attrs), set(arrays)
        self._decoded: dict[str, tuple[int, np.ndarray]] = {}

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
        return (path for path in sorted(self.store.rglob("*")) if path.is_file())

    def _image(self, camera: str, frame_id: int) -> np.ndarray:
        """The last chunk is kept, since one frame costs as much as all of its chunk."""
        array, kept = self.cameras[camera], self._decoded.get(camera)
        chunk, row = divmod(frame_id, length := array.chunks[0])
        if kept is None or kept[0] != chunk:
            try:
                pixels = array[chunk * length : (chunk + 1) * length]
            except (RuntimeError, ValueError) as error:
                raise Unreadable(self.file_of(frame_id, camera), "a chunk is damaged") from error
            kept = self._decoded[camera] = chunk, pixels.round().astype(np.uint8)
        return kept[1][row].copy()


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


def _stores(root: Path) -> list[Path]:
    return [path for path in (root, *sorted(root.glob("*.zarr"))) if (path / ENDS).exists()]

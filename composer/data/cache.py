"""Any dataset's frames, decoded once into flat arrays outside the dataset's folder."""

import hashlib
import json
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from composer.console import track
from composer.data.dataset import Dataset, Frame
from composer.errors import InputError
from composer.folders import building, cache_folder, require_space

VERSION = 1


class FrameCache:
    """One row for each distinct frame. Vectors are held in memory; images stay on disk."""

    def __init__(self, dataset: Dataset, cameras: Sequence[str]) -> None:
        ids = dataset.frame_ids()
        key = json.dumps(
            [VERSION, dataset.fingerprint(), hashlib.sha256(ids.data).hexdigest(), cameras]
        ).encode()
        self.folder = cache_folder() / "frames" / hashlib.sha256(key).hexdigest()[:16]
        first = dataset.read(ids[0])
        self.image_shapes = {camera: first["images"][camera].shape for camera in cameras}
        if not self.folder.exists():
            with building(self.folder) as folder:
                self._fill(folder, dataset, ids, first)
        self.state = np.load(self.folder / "state.npy")
        self.action = np.load(self.folder / "action.npy")
        self.first_rows = ids.searchsorted([span.ids[0] for span in dataset.spans])
        self.lengths = np.array([len(span.ids) for span in dataset.spans])
        self.instructions = [span.instruction for span in dataset.spans]

    def __len__(self) -> int:
        return len(self.state)

    def images(self, camera: str, rows: np.ndarray) -> np.ndarray:
        """Read rather than mapped, so that the process's memory does not grow with the data."""
        images = np.empty((rows.size, *self.image_shapes[camera]), np.uint8)
        with self._image_file(self.folder, camera).open("rb", buffering=0) as file:
            for row, image in zip(rows.ravel().tolist(), images, strict=True):
                file.seek(row * image.nbytes)
                if file.readinto(image.data) != image.nbytes:
                    raise InputError(f"The cache '{self.folder}' is cut short. Delete it.")
        return images.reshape(*rows.shape, *images.shape[1:])

    def _image_file(self, folder: Path, camera: str) -> Path:
        return folder / f"camera{list(self.image_shapes).index(camera)}.bin"

    def _fill(self, folder: Path, dataset: Dataset, ids: np.ndarray, first: Frame) -> None:
        size = len(ids) * sum(map(math.prod, self.image_shapes.values()))
        require_space(folder, size, "Set COMPOSER_CACHE to a folder on a larger disk.")
        state = np.empty((len(ids), *first["state"].shape), np.float32)
        action = np.empty((len(ids), *first["action"].shape), np.float32)
        for row, frame_id in enumerate(track(ids.tolist(), "Caching frames", len(ids))):
            frame = dataset.read(frame_id)
            if fault := _fault(frame, first):
                raise InputError(f"{dataset.locate(frame_id)}: {fault}. Mend or replace the frame.")
            state[row], action[row] = frame["state"], frame["action"]
            for camera in self.image_shapes:
                with self._image_file(folder, camera).open("ab") as file:
                    file.write(frame["images"][camera].tobytes())
        np.save(folder / "state.npy", state)
        np.save(folder / "action.npy", action)


def _fault(frame: Frame, first: Frame) -> str | None:
    for camera, image in frame["images"].items():
        if image.dtype != np.uint8 or image.shape != (*first["images"][camera].shape[:2], 3):
            return f"camera '{camera}' is not a uint8 RGB image of the first frame's size"
    for name in ("state", "action"):
        if frame[name].shape != first[name].shape or not np.isfinite(frame[name]).all():
            return f"the {name} is not {first[name].size} finite numbers"
    return None

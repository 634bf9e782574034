"""CALVIN's layout: one `.npz` file a frame, and annotated windows of frames as episodes."""

import json
import zlib
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from composer.console import track
from composer.data.dataset import Dataset, Frame, Span
from composer.data.plain_pickle import load_plain
from composer.envs.catalogue import CALVIN, TABLETOP
from composer.errors import InputError

ACTION_UNITS = np.array([0.02] * 3 + [0.05] * 3)
"""The metres and radians that a relative action of 1 stands for."""
CAMERA_KEYS = {"static": "rgb_static", "wrist": "rgb_gripper"}
CAMERA_SIDES = {"static": 200, "wrist": 84}
STREAMS = "ep_start_end_ids.npy"
ANNOTATIONS = "lang_annotations/auto_lang_ann.npy"
ORIGIN = "recording.json"
"""Present when the frames were recorded by a scripted expert."""
RECORDED = {
    TABLETOP: "the built-in tabletop world (no CALVIN score)",
    CALVIN: "scripted runs in CALVIN's simulator (not comparable with published scores)",
}


def frame_path(split: Path, frame_id: int, digits: int = 7) -> Path:
    return split / f"episode_{frame_id:0{digits}d}.npz"


class CalvinDataset(Dataset):
    """One split. A window's first and last frame both belong to its episode."""

    angles = (3, 4, 5)
    switches = (6,)
    action_limit = 1.0
    description = "CALVIN-format data"

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        self.split = root / "training" if (root / "training").is_dir() else root
        self.annotations = self._find(ANNOTATIONS, Path(ANNOTATIONS).name)
        self.spans = self._read_spans()
        self.simulator = CALVIN
        if (self.split / ORIGIN).exists():
            self.simulator = json.loads((self.split / ORIGIN).read_bytes())["environment"]
            self.description = RECORDED[self.simulator]

    @staticmethod
    def recognises(root: Path) -> bool:
        return any(
            (split / STREAMS).exists() or any(split.glob("episode_*.npz"))
            for split in (root / "training", root)
        )

    def read(self, frame_id: int) -> Frame:
        path = self._path(frame_id)
        try:
            with np.load(path) as file:
                images = {camera: file[key] for camera, key in CAMERA_KEYS.items()}
                return Frame(images=images, state=file["robot_obs"], action=file["rel_actions"])
        except (OSError, EOFError, KeyError, ValueError, BadZipFile, zlib.error) as error:
            raise InputError(f"{path}: unreadable frame ({error}). Unpack it again.") from error

    def files(self) -> Iterator[Path]:
        yield self.annotations
        ids = self.frame_ids().tolist()
        yield from map(self._path, track(ids, "Checking files", len(ids)))

    def held_out(self) -> "CalvinDataset | None":
        validation = self.root / "validation"
        return CalvinDataset(validation) if validation.is_dir() else None

    def locate(self, frame_id: int) -> str:
        return str(self._path(frame_id))

    def _find(self, *names: str) -> Path:
        for name in names:
            if (self.split / name).exists():
                return self.split / name
        raise InputError(f"{self.split}: {names[0]} is missing. Unpack the whole CALVIN split.")

    def _read_spans(self) -> list[Span]:
        streams = np.load(self._find(STREAMS)).reshape(-1, 2)
        content = load_plain(self.annotations)
        try:
            windows = list(zip(content["info"]["indx"], content["language"]["ann"], strict=True))
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"{self.annotations}: expected info/indx and language/ann of one length ({error})."
            ) from error
        for (first, last), _ in windows:
            if not ((streams[:, 0] <= first) & (first <= last) & (last <= streams[:, 1])).any():
                raise InputError(
                    f"{self.annotations}: frames {first} to {last} lie in no stream of {STREAMS}. "
                    "Get the annotations that belong to this split."
                )
        return [Span(range(first, last + 1), str(text)) for (first, last), text in windows]

    @cached_property
    def _digits(self) -> int:
        """Ids are padded to 7 digits by the official writer, but not in every copy."""
        first = self.spans[0].ids[0]
        return next(
            (n for n in (7, *range(12, 0, -1)) if frame_path(self.split, first, n).exists()), 7
        )

    def _path(self, frame_id: int) -> Path:
        return frame_path(self.split, frame_id, self._digits)

"""CALVIN's layout: one `.npz` file a frame, and annotated windows of frames as episodes."""

import json
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from composer.data.dataset import Dataset, Frame, Reader, Span, Unreadable
from composer.data.plain_pickle import load_plain
from composer.system import limits
from composer.system.errors import InputError

ACTION_UNITS = np.array([0.02] * 3 + [0.05] * 3)
"""The metres and radians that a relative action of 1 stands for."""
CAMERA_KEYS = {"static": "rgb_static", "wrist": "rgb_gripper"}
PIECE = 64
"""Frames, as in an annotated window."""
STREAMS = "ep_start_end_ids.npy"
ANNOTATIONS = "lang_annotations/auto_lang_ann.npy"
ORIGIN = "recording.json"
"""Present when the frames were recorded by a scripted expert."""


def frame_path(split: Path, frame_id: int, digits: int = 7) -> Path:
    return split / f"episode_{frame_id:0{digits}d}.npz"


class CalvinDataset(Reader):
    """One split. A window's first and last frame both belong to its episode."""

    angles = (3, 4, 5)
    switches = (6,)
    action_limit = 1.0
    description = "CALVIN-format data"
    looks_like = "a CALVIN folder (it holds training/)"

    def __init__(self, root: Path, state: Sequence[str] = ()) -> None:
        super().__init__(root)
        self.split = root / "training" if (root / "training").is_dir() else root
        self.annotations = self._find(ANNOTATIONS, Path(ANNOTATIONS).name)
        self.streams = _read_streams(self._find(STREAMS))
        self.spans = self._read_spans()
        if (self.split / ORIGIN).exists():
            self.origin = json.loads((self.split / ORIGIN).read_bytes())
        self.action_repeat = self.origin.get("hold", 1)
        self.cameras = self.origin.get("cameras", list(CAMERA_KEYS))

    @staticmethod
    def recognises(root: Path) -> bool:
        return any(
            (split / STREAMS).exists() or any(split.glob("episode_*.npz"))
            for split in (root / "training", root)
        )

    def frames(self, ids: range) -> Iterator[Frame]:
        return (_read(self.file_of(frame_id), self.cameras) for frame_id in ids)

    def files(self) -> Iterator[Path | str]:
        yield self.annotations
        for ids in self.stretches():
            yield from map(self.file_of, ids)

    def file_of(self, frame_id: int, camera: str | None = None) -> str:
        return self._name % frame_id

    def unannotated(self) -> list[Span]:
        """The rest of the play streams, in pieces."""
        used, pieces = self.stretches(), []
        starts, stops = [ids.start for ids in used], [ids.stop for ids in used]
        for first, last in sorted(self.streams.tolist()):
            inside = slice(bisect_left(starts, first), bisect_right(starts, last))
            for start, stop in zip(
                [first, *stops[inside]], [*starts[inside], last + 1], strict=True
            ):
                pieces += [range(n, min(n + PIECE, stop)) for n in range(start, stop, PIECE)]
        return [Span(ids) for ids in pieces]

    def held_out(self) -> Dataset | None:
        validation = self.root / "validation"
        return CalvinDataset(validation) if validation.is_dir() else super().held_out()

    def _find(self, *names: str) -> Path:
        for name in names:
            if (self.split / name).exists():
                return self.split / name
        raise InputError(f"{self.split}: {names[0]} is missing. Unpack the whole CALVIN split.")

    def _read_spans(self) -> list[Span]:
        streams, content = self.streams, load_plain(self.annotations)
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
        return [
            Span(range(int(first), int(last) + 1), str(text)) for (first, last), text in windows
        ]

    @cached_property
    def _name(self) -> str:
        """Ids are padded to 7 digits by the official writer, but not in every copy."""
        first = self.spans[0].ids[0]
        digits = next(
            (n for n in (7, *range(12, 0, -1)) if frame_path(self.split, first, n).exists()), 7
        )
        return str(self.split / "episode_").replace("%", "%%") + f"%0{digits}d.npz"


def _read_streams(path: Path) -> np.ndarray:
    try:
        streams = np.array(np.load(path, "r"), np.int64).reshape(-1, 2)
    except (EOFError, ValueError) as error:
        raise InputError(
            f"{path} is not pairs of frame ids ({error}). Get a clean copy."
        ) from error
    limits.require_within(int(np.diff(streams).clip(0, 2**40).sum()), limits.FRAMES, path, "frames")
    return streams


def _read(path: str, cameras: Sequence[str]) -> Frame:
    try:
        with np.load(path) as file:
            unpacked = sum(member.file_size for member in file.zip.infolist())
            limits.require_within(unpacked, limits.FRAME_BYTES, "it", "bytes")
            images = {camera: file[CAMERA_KEYS[camera]] for camera in cameras}
            return Frame(images=images, state=file["robot_obs"], action=file["rel_actions"])
    except FileNotFoundError:
        raise Unreadable(path, "the file is missing", alone=True) from None
    except (OSError, EOFError, KeyError, MemoryError, ValueError, BadZipFile, zlib.error) as error:
        raise Unreadable(path, f"the frame is damaged ({error})", alone=True) from error

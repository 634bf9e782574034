"""CALVIN's layout: one `.npz` file a frame, and annotated windows of frames as episodes."""

import json
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from composer.data.dataset import (
    USUAL_FIELDS,
    Dataset,
    Fields,
    Frame,
    Reader,
    Span,
    Unreadable,
    numbered,
    version_of,
)
from composer.data.plain_pickle import load_plain
from composer.system import limits
from composer.system.errors import InputError

ACTION_UNITS = np.array([0.02] * 3 + [0.05] * 3)
"""The metres and radians that a relative action of 1 stands for."""
CAMERA_KEYS = {"static": "rgb_static", "wrist": "rgb_gripper"}
RATE = 30
"""The robot's steps a second."""
POSE = ("x", "y", "z", "roll", "pitch", "yaw")
COLUMNS = {
    "robot_obs": (*POSE, "finger_gap", *(f"joint_{n}" for n in range(7)), "last_gripper"),
    "rel_actions": (*(f"d{axis}" for axis in POSE), "gripper"),
    "actions": (*(f"target_{axis}" for axis in POSE), "target_gripper"),
    "scene_obs": tuple(f"scene_{n}" for n in range(24)),
}
"""The vectors in a frame's file. `scene_obs` is privileged, and is read only if a user names it."""
PIECE = 64
"""The length into which unannotated play is cut: that of an annotated window."""
STREAMS = "ep_start_end_ids.npy"
ANNOTATIONS = "lang_annotations/auto_lang_ann.npy"
ORIGIN = "recording.json"
"""Present when the frames were recorded by a scripted expert."""
DAMAGE = (OSError, EOFError, KeyError, MemoryError, ValueError, BadZipFile, zlib.error)


def frame_path(split: Path, frame_id: int, digits: int = 7) -> Path:
    return split / f"episode_{frame_id:0{digits}d}.npz"


class CalvinDataset(Reader):
    """One split. A window's first and last frame both belong to its episode."""

    description = "CALVIN-format data"
    looks_like = "a CALVIN folder (it holds training/)"

    def __init__(self, root: Path, fields: Fields = USUAL_FIELDS) -> None:
        super().__init__(root, fields)
        self.split = root / "training" if (root / "training").is_dir() else root
        self.annotations = self._find(ANNOTATIONS, Path(ANNOTATIONS).name)
        self.streams = _read_streams(self._find(STREAMS))
        self.spans = self._windows = numbered(self._read_spans())
        if (self.split / ORIGIN).exists():
            self.origin = json.loads((self.split / ORIGIN).read_bytes())
        self.action_repeat = self.origin.get("hold", 1)
        self.fps = self.origin.get("fps", RATE / self.action_repeat)
        self.cameras = {name: CAMERA_KEYS[name] for name in self.origin.get("cameras", CAMERA_KEYS)}
        self.choose_fields("state", ["robot_obs"], COLUMNS)
        self.choose_fields("action", ["rel_actions"], COLUMNS)
        self.state_names = [name for key in self.state_fields for name in COLUMNS[key]]
        self.action_names = [name for key in self.action_fields for name in COLUMNS[key]]
        self.angles = tuple(n for n, name in enumerate(self.state_names) if name in POSE[3:])
        self.switches = tuple(n for n, name in enumerate(self.action_names) if "gripper" in name)
        self.action_limit = 1.0 if self.action_fields == ["rel_actions"] else None

    @staticmethod
    def recognises(root: Path) -> bool:
        return any(
            (split / STREAMS).exists() or any(split.glob("episode_*.npz"))
            for split in (root / "training", root)
        )

    def frames(self, ids: range) -> Iterator[Frame]:
        return (self._read(self.file_of(frame_id)) for frame_id in ids)

    def files(self) -> Iterator[Path | str]:
        yield self.annotations
        for ids in self._annotated():
            yield from map(self.file_of, ids)

    def variant(self) -> str:
        play = (self.file_of(frame_id) for span in self.play for frame_id in span.ids)
        return f"{super().variant()} {version_of(play)}"

    def file_of(self, frame_id: int, camera: str | None = None) -> str:
        return self._name % frame_id

    def unannotated(self) -> list[Span]:
        """The rest of the play streams, in pieces."""
        used, pieces = self._annotated(), []
        starts, stops = [ids.start for ids in used], [ids.stop for ids in used]
        for first, last in sorted(self.streams.tolist()):
            inside = slice(bisect_left(starts, first), bisect_right(starts, last))
            for start, stop in zip(
                [first, *stops[inside]], [*starts[inside], last + 1], strict=True
            ):
                pieces += [range(n, min(n + PIECE, stop)) for n in range(start, stop, PIECE)]
        return [Span(ids) for ids in pieces]

    def held_out(self) -> Dataset | None:
        if not (validation := self.root / "validation").is_dir():
            return super().held_out()
        return CalvinDataset(validation, self.fields).with_cameras(self.cameras)

    def _annotated(self) -> list[range]:
        """The frames of all windows, whichever of them are chosen."""
        whole = self.only(self._windows)
        whole.play = ()
        return whole.stretches()

    def _read(self, path: str) -> Frame:
        try:
            with np.load(path) as file:
                unpacked = sum(member.file_size for member in file.zip.infolist())
                limits.require_within(unpacked, limits.FRAME_BYTES, "it", "bytes")
                return Frame(
                    images={camera: file[key] for camera, key in self.cameras.items()},
                    state=np.hstack([file[key] for key in self.state_fields]),
                    action=np.hstack([file[key] for key in self.action_fields]),
                )
        except FileNotFoundError:
            raise Unreadable(path, "the file is missing", alone=True) from None
        except DAMAGE as error:
            raise Unreadable(path, f"the frame is damaged ({error})", alone=True) from error

    def _find(self, *names: str) -> Path:
        for name in names:
            if (self.split / name).exists():
                return self.split / name
        raise InputError(f"{self.split}: {names[0]} is missing. Unpack the whole CALVIN split.")

    def _read_spans(self) -> list[Span]:
        content = load_plain(self.annotations)
        try:
            windows = list(zip(content["info"]["indx"], content["language"]["ann"], strict=True))
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"{self.annotations}: expected info/indx and language/ann of one length ({error})."
            ) from error
        streams = self.streams[self.streams[:, 0].argsort()]
        starts, reach = streams[:, 0].tolist(), np.maximum.accumulate(streams[:, 1]).tolist()
        for (first, last), _ in windows:
            begun = bisect_right(starts, first)
            if not (begun and first <= last <= reach[begun - 1]):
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
        first = self._windows[0].ids[0]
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

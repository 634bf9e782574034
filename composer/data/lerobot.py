"""LeRobot's datasets, read in place. Their stored statistics are never used."""

import io
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from composer.data.dataset import Frame, Reader, Span, Unreadable
from composer.data.lerobot_index import INFO, Clip, Entry, Index
from composer.data.video import TOLERANCE, frame_times, video_frames
from composer.system.errors import InputError, suggest

Table = Any
"""pyarrow's, which takes too long to import for any other format to wait for it."""


class LeRobotDataset(Reader):
    looks_like = f"a LeRobot folder (it holds {INFO}) or Hub id"
    has_fields = True

    def __init__(self, root: Path, state: Sequence[str] = ()) -> None:
        super().__init__(root, state)
        self.index = index = Index(root)
        self.description = f"a LeRobot {index.version} dataset"
        self._notes: list[str] = []
        self._off_rate: list[Entry] = []
        self.cameras = {
            key.removeprefix("observation.").removeprefix("images."): key
            for key, feature in index.features.items()
            if feature["dtype"] in ("video", "image") and self._is_usable(key)
        }
        self.state_fields = self._fields("observation.state", state)
        self.action_fields = self._fields("action")
        self.starts = [0, *accumulate(entry.length for entry in index.entries)]
        self.spans = list(map(self._span, index.entries, self.starts))
        self.reserved = self._reserved()
        for text, count in Counter(index.tasks.values()).items():
            if count > 1:
                self._notes.append(f"{count} tasks have the sentence '{text}', and so become one.")
        if (total := index.info.get("total_episodes", len(self))) != len(self):
            self._notes.append(f"{INFO} counts {total} episodes, and {len(self)} are listed.")

    @staticmethod
    def recognises(root: Path) -> bool:
        return (root / INFO).is_file()

    @cached_property
    def notes(self) -> list[str]:  # type: ignore[override]
        """Made on demand, since the videos of episodes with unusual timestamps are opened."""
        in_order, by_time = set[int](), set[int]()
        for entry in self._off_rate:
            for key in entry.clips.keys() & self.cameras.values():
                with suppress(Unreadable):  # It is named when its frames are read.
                    paired = len(frame_times(entry.clips[key], self.index.fps)) == entry.length
                    (in_order if paired else by_time).add(entry.episode_index)
        findings = {
            "Their videos have one frame for each row, so row n gets frame n.": in_order,
            "Their videos do not have one frame for each row, so the timestamps decide.": by_time,
        }
        return self._notes + [
            f"In {len(episodes)} of {len(self)} episodes, the timestamps do not count from 0 at "
            f"{self.index.fps:g} frames a second. {finding}"
            for finding, episodes in findings.items()
            if episodes
        ]

    def frames(self, ids: range) -> Iterator[Frame]:
        number = bisect_right(self.starts, ids.start) - 1
        entry, first = self.index.entries[number], ids.start - self.starts[number]
        pictures = [key for key in self.cameras.values() if key not in entry.clips]
        rows = self._rows(entry, *self.state_fields, *self.action_fields, *pictures)
        whole = self._whole_rows(entry, rows)
        stamps, steps = _stamps(rows), slice(first, min(whole, first + len(ids)))
        rows = rows.slice(0, whole).slice(first, len(ids))
        if len(rows):
            state, action = (
                _vectors(entry, rows, f) for f in (self.state_fields, self.action_fields)
            )
            images = [
                self._filmed(entry, entry.clips[key], stamps, steps)
                if key in entry.clips
                else _pictures(entry, rows, key)
                for key in self.cameras.values()
            ]
            for step in range(len(rows)):
                seen = dict(zip(self.cameras, map(next, images), strict=True))
                yield Frame(images=seen, state=state[step], action=action[step])
        if len(rows) < len(ids):
            raise Unreadable(entry.rows, f"the episode's row {whole} is missing or out of place")

    def files(self) -> list[Path]:
        used = {
            path
            for e in self.index.entries
            for path in (e.rows, *(c.file for c in e.clips.values()))
        }
        return sorted(used | {path for path in self.root.glob("meta/**/*") if path.is_file()})

    def file_of(self, frame_id: int, camera: str | None = None) -> str:
        entry = self.index.entries[bisect_right(self.starts, frame_id) - 1]
        clip = entry.clips.get(self.cameras.get(camera or "", ""))
        return str(clip.file if clip else entry.rows)

    def _is_usable(self, key: str) -> bool:
        feature = self.index.features[key]
        facts = feature.get("info") or feature.get("video_info") or {}
        if facts.get("is_depth_map") or facts.get("video.is_depth_map"):
            self._notes.append(f"{key} is a depth map, and is left out.")
        elif key in self.index.videos and not any(
            entry.clips[key].file.exists() for entry in self.index.entries
        ):
            self._notes.append(f"{key} is listed but has no files, and is left out.")
        else:
            return True
        return False

    def _fields(self, usual: str, named: Sequence[str] = ()) -> list[str]:
        """The usual feature, or else its parts, such as `action.arm` and `action.gripper`."""
        numeric = [
            k for k, f in self.index.features.items() if f["dtype"] not in ("video", "image")
        ]
        parts = [key for key in numeric if key.startswith(f"{usual}.")]
        fields = list(named) or ([usual] if usual in numeric or not parts else parts)
        for field in fields:
            if field not in numeric:
                raise InputError(
                    f"{self.root / INFO} has no feature '{field}'. {suggest(field, numeric)}"
                    + " Name the robot's own state with data.state." * (usual != "action")
                )
        return fields

    def _span(self, entry: Entry, start: int) -> Span:
        ids = range(start, start + entry.length)
        try:
            rows = self._rows(entry)
        except Unreadable:
            return Span(ids)  # It is named when its frames are read.
        if not (abs(_stamps(rows) * self.index.fps - np.arange(len(rows))) <= TOLERANCE).all():
            self._off_rate.append(entry)
        said = [self.index.tasks.get(task, "") for task in _tasks(rows)][: entry.length] or [""]
        changes = [(n, said[n]) for n in range(1, len(said)) if said[n] != said[n - 1]]
        return Span(ids, said[0], tuple(changes))

    def _reserved(self) -> frozenset[int]:
        """Those in a split of another name than `train`, unless that one has them too."""
        splits = {
            name: range(*map(int, bounds.split(":")))
            for name, bounds in (self.index.info.get("splits") or {}).items()
            if isinstance(bounds, str)
            and bounds.replace(":", "", 1).isdigit()
            and ":" in bounds[1:-1]
        }
        if "train" not in splits:
            return frozenset()
        return frozenset(
            number
            for number, (index, *_) in enumerate(self.index.entries)
            if index not in splits["train"] and any(index in split for split in splits.values())
        )

    def _rows(self, entry: Entry, *columns: str) -> Table:
        try:
            status = entry.rows.stat()
            table = _table(entry.rows, columns, (status.st_size, status.st_mtime_ns))
            return table.take(
                np.flatnonzero(table["episode_index"].to_numpy() == entry.episode_index)
            )
        except FileNotFoundError:
            raise Unreadable(entry.rows, "the file is missing") from None
        except KeyError as error:
            raise Unreadable(entry.rows, f"the column {error} is missing") from error
        except (OSError, ValueError) as error:
            raise Unreadable(entry.rows, "the file is truncated or damaged") from error

    def _whole_rows(self, entry: Entry, rows: Table) -> int:
        """How many rows come before the first gap. After it, actions would meet wrong images."""
        if len(rows) > entry.length:
            raise Unreadable(entry.rows, f"the episode has {len(rows)} rows, not {entry.length}")
        if unknown := set(_tasks(rows)) - self.index.tasks.keys() if self.index.tasks else None:
            raise Unreadable(entry.rows, f"task {unknown.pop()} is not in the list of tasks")
        if "frame_index" in rows.column_names:
            steps = rows["frame_index"].to_numpy()
        elif len(rows) < entry.length:
            stamps = _stamps(rows)
            steps = ((stamps - stamps[:1]) * self.index.fps).round()
        else:
            return len(rows)
        return int(np.append(steps != np.arange(len(rows)), True).argmax())

    def _filmed(
        self, entry: Entry, clip: Clip, stamps: np.ndarray, steps: slice
    ) -> Iterator[np.ndarray]:
        """Row n gets frame n if there is a frame for each row, and else that of its timestamp."""
        fps = self.index.fps
        shown = frame_times(clip, fps)
        if len(shown) == entry.length:
            return video_frames(clip, shown, steps, fps)
        if not np.isfinite(stamps).all():
            raise Unreadable(entry.rows, "a timestamp is not a number")
        # A late start means that rows were cut away, or that the writer stamps the end of each
        # step. The latter would shift every image, so it has to be ruled out.
        times, late = clip.start + stamps, stamps[0] * fps
        if late > TOLERANCE and (late < 1.5 or not (shown > times[-1] - 0.5 / fps).any()):
            raise Unreadable(
                clip.file,
                f"the video has {len(shown)} frames for {entry.length} rows, whose timestamps "
                f"start at {stamps[0]:.3g} s, so it is unclear which image is whose",
            )
        return video_frames(clip, times, steps, fps)


def _pictures(entry: Entry, rows: Table, key: str) -> Iterator[np.ndarray]:
    from PIL import Image

    for cell in rows[key].to_pylist():
        try:
            image = np.array(Image.open(io.BytesIO(cell["bytes"])).convert("RGB"))
        except (OSError, SyntaxError, TypeError, Image.DecompressionBombError) as error:
            raise Unreadable(entry.rows, f"an image of {key} is missing or damaged") from error
        yield image


@lru_cache(maxsize=4)
def _table(path: Path, columns: tuple[str, ...], version: object) -> Table:
    """Kept, since a file may hold thousands of episodes in one block."""
    import pyarrow.parquet as pq

    with pq.ParquetFile(path) as file:
        names, needed = file.schema_arrow.names, ["episode_index", "timestamp", *columns]
        if missing := [name for name in needed if name not in names]:
            raise KeyError(missing[0])
        optional = [name for name in ("frame_index", "task_index") if name in names]
        return file.read([*dict.fromkeys(needed + optional)], use_threads=False)


def _stamps(rows: Table) -> np.ndarray:
    return np.asarray(rows["timestamp"].to_numpy(), np.float64)


def _tasks(rows: Table) -> list[int]:
    return rows["task_index"].to_pylist() if "task_index" in rows.column_names else []


def _vectors(entry: Entry, rows: Table, fields: list[str]) -> np.ndarray:
    """A feature of one number is stored as that number, and not as a list."""
    parts = []
    for field in fields:
        try:
            values = np.stack(rows[field].to_numpy()).reshape(len(rows), -1)
            parts.append(values if values.dtype.kind == "f" else values.astype(np.float32))
        except (TypeError, ValueError) as error:
            raise Unreadable(entry.rows, f"{field} is not numbers of one length") from error
    return np.hstack(parts)

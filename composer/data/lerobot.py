"""LeRobot's datasets, read in place. Their stored statistics are never used."""

import io
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from composer.data.dataset import Frame, Reader, Span, Unreadable
from composer.data.lerobot_index import INFO, Entry, Index
from composer.data.video import video_frames
from composer.errors import InputError, suggest

Table = Any
"""pyarrow's, which takes too long to import for any other format to wait for it."""


class LeRobotDataset(Reader):
    looks_like = f"a LeRobot folder (it holds {INFO}) or Hub id"

    def __init__(self, root: Path, state: Sequence[str] = ()) -> None:
        super().__init__(root, state)
        self.index = index = Index(root)
        self.description = f"a LeRobot {index.version} dataset"
        self.notes: list[str] = []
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
                self.notes.append(f"{count} tasks have the sentence '{text}', and so become one.")
        if (total := index.info.get("total_episodes", len(self))) != len(self):
            self.notes.append(f"{INFO} counts {total} episodes, and {len(self)} are listed.")

    @staticmethod
    def recognises(root: Path) -> bool:
        return (root / INFO).is_file()

    def frames(self, ids: range) -> Iterator[Frame]:
        number = bisect_right(self.starts, ids.start) - 1
        entry, first = self.index.entries[number], ids.start - self.starts[number]
        pictures = [key for key in self.cameras.values() if key not in entry.clips]
        rows = self._rows(entry, *self.state_fields, *self.action_fields, *pictures)
        whole = self._whole_rows(entry, rows)
        times = self._times(rows)[first:whole][: len(ids)]
        rows = rows.slice(0, whole).slice(first, len(ids))
        if len(rows):
            state, action = (
                _vectors(entry, rows, f) for f in (self.state_fields, self.action_fields)
            )
            images = [self._images(entry, rows, times, key) for key in self.cameras.values()]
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
            self.notes.append(f"{key} is a depth map, and is left out.")
        elif key in self.index.videos and not any(
            entry.clips[key].file.exists() for entry in self.index.entries
        ):
            self.notes.append(f"{key} is listed but has no files, and is left out.")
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
            steps = (self._times(rows) * self.index.fps).round()
        else:
            return len(rows)
        return int(np.append(steps != np.arange(len(rows)), True).argmax())

    def _times(self, rows: Table) -> np.ndarray:
        """From the episode's first row, which some writers stamp with the end of its step."""
        stamps = rows["timestamp"].to_numpy().astype(np.float64)
        return stamps - stamps[:1]

    def _images(
        self, entry: Entry, rows: Table, times: np.ndarray, key: str
    ) -> Iterator[np.ndarray]:
        if clip := entry.clips.get(key):
            if not np.isfinite(times).all():
                raise Unreadable(entry.rows, "a timestamp is not a number")
            yield from video_frames(clip.file, clip.start + times, self.index.fps, clip.end)
            return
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

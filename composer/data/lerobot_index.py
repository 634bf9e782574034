"""LeRobot's `meta/` folder: where each episode's rows and videos are, in v2.0, v2.1 and v3.0."""

import json
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from composer.data.video import Clip
from composer.system import limits
from composer.system.errors import InputError

INFO = "meta/info.json"
VERSIONS = ("v2.0", "v2.1", "v3.0")
TEMPLATE = re.compile(r"([^{}]|\{\w+(:\d{0,3}d?)?\})*")
"""A path with plain numbers to fill in. Python's format strings can do much more."""
PLACEHOLDERS = {
    "chunk": ("chunk_index", "episode_chunk", "chunk_id", "chunk"),
    "file": ("file_index", "file_id"),
    "episode": ("episode_index", "episode_id", "episode"),
    "camera": ("video_key", "image_key", "camera_key", "camera"),
}
"""What recorders call each part of a path template. The first or second is LeRobot's own."""


class Entry(NamedTuple):
    """Where one episode is stored."""

    episode_index: int
    length: int
    rows: Path
    clips: dict[str, Clip]


class Index:
    """The contents of `meta/`. Any fault in it is raised here, with the name of its file."""

    def __init__(self, root: Path) -> None:
        self.root, self._reading = root, root / INFO
        try:
            limits.require_within(
                self._reading.stat().st_size, limits.JSON_BYTES, self._reading, "bytes"
            )
            self.info = json.loads(self._reading.read_bytes())
            for name in ("data_path", "video_path"):
                if not TEMPLATE.fullmatch(self.info.get(name) or ""):
                    raise ValueError(f"{name} is not a plain path with numbers to fill in")
            self.version = self.info["codebase_version"]
            if self.version not in VERSIONS or self.info.get("storage_format") == "lance":
                raise InputError(
                    f"{self._reading}: this release reads LeRobot {', '.join(VERSIONS)} with "
                    "Parquet rows. Convert the dataset with LeRobot's own tools."
                )
            self.features: dict[str, Any] = self.info["features"]
            self.fps = float(self.info["fps"])
            if not 0 < self.fps < float("inf"):
                raise ValueError(f"fps is {self.fps}")
            self.videos = [key for key, f in self.features.items() if f["dtype"] == "video"]
            entries = self._joined() if self.version == "v3.0" else self._separate()
            self.entries = sorted((e for e in entries if e.length), key=lambda e: e.episode_index)
            self.tasks = self._tasks()
            self.splits = self._splits()
        except InputError:
            raise
        except KeyError as error:
            raise InputError(f"{self._reading}: {error} is missing. Get a whole copy.") from error
        except (AttributeError, OSError, TypeError, ValueError) as error:
            raise InputError(
                f"{self._reading} cannot be read ({error}). Get a whole copy."
            ) from error

    def _joined(self) -> Iterator[Entry]:
        """The episodes of v3.0, which share files."""
        import pyarrow.parquet as pq

        self._reading = self.root / "meta/episodes"
        if not (files := sorted(self._reading.glob("*/*.parquet"))):
            raise FileNotFoundError("it holds no Parquet file")
        for self._reading in files:
            names = [n for n in pq.read_schema(self._reading).names if not n.startswith("stats/")]
            for row in pq.read_table(self._reading, columns=names).to_pylist():
                clips = {
                    key: Clip(
                        self._shared_file("video_path", row, f"videos/{key}", key),
                        row[f"videos/{key}/from_timestamp"],
                        row[f"videos/{key}/to_timestamp"],
                    )
                    for key in self.videos
                }
                rows = self._shared_file("data_path", row, "data")
                yield Entry(row["episode_index"], row["length"], rows, clips)

    def _shared_file(self, template: str, row: dict[str, Any], prefix: str, key: str = "") -> Path:
        chunk, file = row[f"{prefix}/chunk_index"], row[f"{prefix}/file_index"]
        return self._path(
            template, chunk=chunk, file=file, episode=row["episode_index"], camera=key
        )

    def _path(self, template: str, **parts: int | str) -> Path:
        values = {name: parts[part] for part, names in PLACEHOLDERS.items() for name in names}
        try:
            return self.root / self.info[template].format_map(values)
        except KeyError as error:
            raise InputError(
                f"{self.root / INFO}: {template} needs {error}, which is unknown. "
                "Write it with {episode_chunk}, {episode_index} and {video_key}, as LeRobot does."
            ) from None

    def _separate(self) -> Iterator[Entry]:
        """The episodes of v2, each of which has files of its own."""
        for row in self._lines("meta/episodes.jsonl"):
            number = row["episode_index"]
            clips = {key: Clip(self._own_file("video_path", number, key)) for key in self.videos}
            yield Entry(number, row["length"], self._own_file("data_path", number), clips)

    def _own_file(self, template: str, number: int, key: str = "") -> Path:
        """Some datasets' templates name the wrong chunk, so a file is also looked for by name."""
        chunk = number // self.info.get("chunks_size", 1000)
        path = self._path(template, chunk=chunk, file=number, episode=number, camera=key)
        return path if path.exists() else self._by_name.get((key, path.name), path)

    @cached_property
    def _by_name(self) -> dict[tuple[str, str], Path]:
        videos = {(path.parent.name, path.name): path for path in self.root.glob("videos/*/*/*")}
        return videos | {("", path.name): path for path in self.root.glob("data/*/*")}

    def _tasks(self) -> dict[int, str]:
        import pyarrow.parquet as pq

        name = "meta/tasks.parquet" if self.version == "v3.0" else "meta/tasks.jsonl"
        self._reading = self.root / name
        rows = pq.read_table(self._reading).to_pylist() if "parquet" in name else self._lines(name)
        # Some writers leave the text in the column that pandas keeps its index in.
        return {
            row["task_index"]: str(row.get("task", row.get("__index_level_0__")) or "")
            for row in rows
        }

    def _splits(self) -> dict[str, range]:
        return {
            name: range(int(found[1]), int(found[2]))
            for name, bounds in (self.info.get("splits") or {}).items()
            if (found := re.fullmatch(r"(\d+):(\d+)", str(bounds)))
        }

    def _lines(self, name: str) -> list[dict[str, Any]]:
        self._reading = self.root / name
        lines = self._reading.read_bytes().splitlines()
        return [json.loads(line) for line in lines if line.strip()]

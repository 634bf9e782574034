"""LeRobot's datasets, read in place. Their stored statistics are never used."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from composer.data.dataset import (
    SAME_RATE,
    USUAL_FIELDS,
    Fields,
    Frame,
    Kind,
    Reader,
    Span,
    Unreadable,
    changes_in,
    column_names,
)
from composer.data.lerobot_index import INFO, Entry, Index
from composer.data.lerobot_rows import Rows
from composer.data.video import TOLERANCE, Clip, frame_times, video_frames
from composer.system.limits import require_frame_within

USUAL_FEATURES = {"state": ("observation.state", "state"), "action": ("action", "actions")}
"""LeRobot's names, then those of openpi's converters."""
ANNOTATION = re.compile(r"annotation\..*(task_description|language_instruction)")
"""GR00T's columns of instructions. Its other annotations, such as validity, are not sentences."""


class LeRobotDataset(Reader):
    looks_like = f"a LeRobot folder (it holds {INFO}) or Hub id"

    def __init__(self, root: Path, fields: Fields = USUAL_FIELDS) -> None:
        super().__init__(root, fields)
        self.index = index = Index(root)
        self.description, self.fps = f"a LeRobot {index.version} dataset", index.fps
        self._notes: list[str] = []
        self._off_rate: list[Entry] = []
        self._clock_steps: list[float] = []
        self.cameras = {
            key.removeprefix("observation.").removeprefix("images."): key
            for key in self._camera_features()
        }
        self._choose("state")
        self._choose("action")
        self.state_names = self._column_names(self.state_fields)
        self.action_names = self._column_names(self.action_fields)
        self._task_columns = (*filter(ANNOTATION.fullmatch, index.features), "task_index")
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
        """Harmless departures from the format. Finding them opens videos, so it is put off."""
        in_order, by_time = set[int](), set[int]()
        used = {span.number for span in self.spans}
        for entry in (entry for entry in self._off_rate if entry.episode_index in used):
            for key in entry.clips.keys() & self.cameras.values():
                with suppress(Unreadable):  # It is named when its frames are read.
                    paired = len(frame_times(entry.clips[key], self.index.fps)) == entry.length
                    (in_order if paired else by_time).add(entry.episode_index)
        findings = {
            "Their videos have one frame for each row, so row n gets frame n.": in_order,
            "Their videos do not have one frame for each row, so the timestamps decide, "
            "or else frame_index.": by_time,
        }
        step, clock = np.median(self._clock_steps or 0), ""
        if step > 0 and abs(step * self.index.fps - 1) > SAME_RATE:
            clock = f" By them, there are {1 / step:.3g} rows a second."
        return self._notes + [
            f"In {len(episodes)} of {len(self)} episodes, the timestamps do not count from 0 at "
            f"{self.index.fps:g} frames a second.{clock} {finding}"
            for finding, episodes in findings.items()
            if episodes
        ]

    def frames(self, ids: range) -> Iterator[Frame]:
        number = bisect_right(self.starts, ids.start) - 1
        entry, first = self.index.entries[number], ids.start - self.starts[number]
        pictures = [key for key in self.cameras.values() if key not in entry.clips]
        rows = self._rows(entry, *self.state_fields, *self.action_fields, *pictures)
        whole = self._whole_rows(entry, rows)
        steps = slice(first, min(whole, first + len(ids)))
        if steps.start < steps.stop:
            state = rows.vectors(self.state_fields, steps)
            action = rows.vectors(self.action_fields, steps)
            images = [
                self._filmed(entry, entry.clips[key], rows, steps)
                if key in entry.clips
                else rows.pictures(key, steps, self.root)
                for key in self.cameras.values()
            ]
            for step in range(len(state)):
                seen = dict(zip(self.cameras, map(next, images), strict=True))
                yield Frame(images=seen, state=state[step], action=action[step])
        if whole < first + len(ids):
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

    def _camera_features(self) -> list[str]:
        """Without depth maps, and without a listed camera that has no files while others do."""
        colour = []
        for key, feature in self.index.features.items():
            facts = feature.get("info") or feature.get("video_info") or {}
            if facts.get("is_depth_map") or facts.get("video.is_depth_map"):
                self._notes.append(f"{key} is a depth map, and is left out.")
            elif feature["dtype"] in ("video", "image"):
                colour.append(key)
        stored = [
            key
            for key in colour
            if key not in self.index.videos
            or any(entry.clips[key].file.exists() for entry in self.index.entries)
        ]
        if not stored:  # A copy that lacks its videos, which must not pass for state-only data.
            return colour
        absent = (key for key in colour if key not in stored)
        self._notes += [f"{key} is listed but has no files, and is left out." for key in absent]
        return stored

    def _choose(self, kind: Kind) -> None:
        """The usual feature, or else its parts, such as `action.arm` and `action.gripper`."""
        numeric = [
            key
            for key, feature in self.index.features.items()
            if feature["dtype"] not in ("video", "image", "string")
        ]
        found = (
            [name] if name in numeric else [key for key in numeric if key.startswith(f"{name}.")]
            for name in USUAL_FEATURES[kind]
        )
        self.choose_fields(kind, next(filter(None, found), USUAL_FEATURES[kind][:1]), numeric)

    def _column_names(self, keys: Sequence[str]) -> list[str]:
        """Those of a single feature as they are. Several features' get their feature's in front."""
        if len(keys) == 1:
            return _listed(self.index.features[keys[0]].get("names"))
        names = []
        for key in keys:
            feature = self.index.features[key]
            own, width = _listed(feature.get("names")), int(np.prod(feature.get("shape") or 1))
            require_frame_within((width,), f"{self.root / INFO}: {key}")
            names += (
                [f"{key}.{n}" for n in own] if len(own) == width else column_names({key: width})
            )
        return names

    def _span(self, entry: Entry, start: int) -> Span:
        ids, number = range(start, start + entry.length), entry.episode_index
        try:
            rows = self._rows(entry)
            said = self._instructions(entry, rows)[: entry.length] or [""]
        except Unreadable:
            return Span(ids, number=number)  # The fault is named when its frames are read.
        if not _are_close(rows.stamps * self.index.fps, np.arange(len(rows))):
            self._off_rate.append(entry)
            self._clock_steps += [np.median(np.diff(rows.stamps))] if len(rows) > 1 else []
        return Span(ids, said[0], changes_in(said), number)

    def _instructions(self, entry: Entry, rows: Rows) -> list[str]:
        """Each row's sentence, from the first of the task columns that has one."""
        tasks, said = self.index.tasks, [""] * len(rows)
        for column in self._task_columns:
            if all(said) or (cells := rows.scalars(column)) is None:
                continue
            texts = [tasks.get(n, n if isinstance(n, str) else None) for n in cells.tolist()]
            if tasks and None in texts:
                unknown = cells[texts.index(None)]
                raise Unreadable(entry.rows, f"task {unknown} is not in the list of tasks")
            said = [earlier or text or "" for earlier, text in zip(said, texts, strict=True)]
        return said

    def _reserved(self) -> frozenset[int]:
        """The episodes in a split of another name than `train`, unless that one has them too."""
        splits = self.index.splits
        return frozenset(
            span.number
            for span in (self.spans if "train" in splits else ())
            if span.number not in splits["train"]
            and any(span.number in split for split in splits.values())
        )

    def _rows(self, entry: Entry, *columns: str) -> Rows:
        return Rows(entry, columns, self._task_columns, self.index.fps)

    def _whole_rows(self, entry: Entry, rows: Rows) -> int:
        """How many rows are sound. After a lost row, actions would meet the wrong images."""
        if len(rows) > entry.length:
            raise Unreadable(entry.rows, f"the episode has {len(rows)} rows, not {entry.length}")
        if not len(rows):
            raise Unreadable(entry.rows, f"no row has the episode_index {entry.episode_index}")
        self._instructions(entry, rows)  # Raises for a task that is not listed.
        steps = rows.scalars("frame_index")
        if len(rows) == entry.length and (steps is None or (np.diff(steps) > 0).all()):
            return len(rows)  # Gaps are meant: the episode's length was updated with them.
        if steps is None:
            steps = ((rows.stamps - rows.stamps[:1]) * self.index.fps).round()
        return int(np.append(steps != np.arange(len(rows)), True).argmax())

    def _filmed(self, entry: Entry, clip: Clip, rows: Rows, steps: slice) -> Iterator[np.ndarray]:
        """Row n gets frame n if there is a frame for each row, and else that of its timestamp."""
        fps, stamps = self.index.fps, rows.stamps
        shown = frame_times(clip, fps)
        if len(shown) == entry.length:
            return video_frames(clip, shown, steps, fps)
        if (kept := _kept_frames(rows, shown, fps)) is not None:
            return video_frames(clip, shown[kept], steps, fps)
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


def _kept_frames(rows: Rows, shown: np.ndarray, fps: float) -> np.ndarray | None:
    """The rows' frames, if rows were cut from a whole video and the rest kept their frame_index."""
    kept = rows.scalars("frame_index")
    if kept is None or kept.dtype.kind not in "iu" or kept.min() < 0 or kept.max() >= len(shown):
        return None
    # Consecutive numbers from 0 may have been renumbered, and those from 1 may merely count from 1.
    was_cut = kept[0] > 1 or kept[-1] - kept[0] >= len(kept)
    is_at_rate = _are_close((shown - shown[0]) * fps, np.arange(len(shown)))
    return kept if was_cut and is_at_rate else None


def _are_close(steps: np.ndarray, expected: np.ndarray) -> bool:
    return bool((abs(steps - expected) <= TOLERANCE).all())


def _listed(names: Any) -> list[str]:
    """A feature's `names` are a list, lists by group such as `motors`, or positions by name."""
    if isinstance(names, dict):
        by_position = all(isinstance(value, int) for value in names.values())
        names = sorted(names, key=names.__getitem__) if by_position else list(names.values())
    if isinstance(names, list):
        return [name for part in names for name in _listed(part)]
    return [names] if isinstance(names, str) else []

"""Reads the traces that an evaluation or a robot saved. It needs no policy."""

import json
import math
import re
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from composer.system.errors import InputError

Entry = dict[str, Any]
"""What `results.json` says of one episode."""
Line = dict[str, Any]
"""One step, with the keys that docs/traces.md lists."""

REQUIRED = {"step", "planned_at", "instruction", "state", "skill", "slots", "action"}
DAMAGED = (EOFError, LookupError, OSError, ValueError, zipfile.BadZipFile, zlib.error)


class Attempt(NamedTuple):
    task: str
    is_success: bool
    lines: list[Line]


@dataclass(frozen=True)
class SavedTrace:
    path: Path
    """The `.jsonl` file."""
    entry: Entry
    lines: list[Line]

    @classmethod
    def read(cls, folder: Path, entry: Entry) -> "SavedTrace":
        path = folder / entry["trace"]
        try:
            lines = [json.loads(line) for line in path.read_bytes().splitlines()]
            if not lines or not all(isinstance(s, dict) and s.keys() >= REQUIRED for s in lines):
                raise ValueError("its lines are not steps")
            if [line["step"] for line in lines] != list(range(len(lines))):
                raise ValueError("some steps are missing")
        except (OSError, ValueError) as error:
            raise InputError(f"'{path}' is not a readable trace ({error}).") from error
        return cls(path, entry, lines)

    @property
    def attempts(self) -> list[Attempt]:
        """One, except in a chain of tasks such as CALVIN's, where each has its own instruction."""
        parts = [list(part) for _, part in groupby(self.lines, itemgetter("instruction"))]
        entries = self.entry.get("attempts", [])
        if len(entries) != len(parts):
            whole = {"instruction": self.lines[0]["instruction"]} | self.entry
            entries, parts = [whole], [self.lines]
        return [
            Attempt(task_of(entry), entry.get("success", False), part)
            for entry, part in zip(entries, parts, strict=True)
        ]

    @property
    def tasks(self) -> list[str]:
        """The task at each step."""
        return [attempt.task for attempt in self.attempts for _ in attempt.lines]

    @property
    def decisions(self) -> list[Line]:
        """The first step that each decision acted in, in the order of the `.npz` file's rows."""
        first: dict[int, Line] = {}
        for line in self.lines:
            first.setdefault(line["planned_at"], line)
        return list(first.values())

    def view(self, decision: int, slot: int) -> tuple[np.ndarray, np.ndarray]:
        """The image in which a decision saw a slot, and the slot's mask there, from 0 to 1."""
        path = self.path.with_suffix(".npz")
        try:
            with np.load(path) as arrays:
                cameras, suffix = list(arrays.get("slot_cameras", [])), ""
                if cameras and cameras[slot] != cameras[0]:
                    suffix, slot = f".{cameras[slot]}", slot - cameras.index(cameras[slot])
                (image,) = _rows(arrays.zip, f"images{suffix}", [decision])
                return image, _rows(arrays.zip, f"masks{suffix}", [decision])[0][slot] / 255
        except DAMAGED as error:
            raise InputError(f"'{path}' is not a readable trace ({error}).") from error

    def scenes(self, decisions: Sequence[int]) -> list[tuple[np.ndarray, np.ndarray]]:
        """The first camera's image and masks (0 to 255) at these decisions, which must ascend."""
        path = self.path.with_suffix(".npz")
        try:
            with zipfile.ZipFile(path) as archive:
                images, masks = (_rows(archive, key, decisions) for key in ("images", "masks"))
                return list(zip(images, masks, strict=True))
        except DAMAGED as error:
            raise InputError(f"'{path}' is not a readable trace ({error}).") from error


def entries_of(results: dict[str, Any]) -> list[Entry]:
    """The episodes that were played, or else the recorded ones that were traced."""
    return results["per_episode"] or results.get("recorded_episodes", [])


def task_of(entry: Entry) -> str:
    """The task as `per_task` names it, or else the instruction. Of a chain, the last one tried."""
    last = (entry.get("attempts") or [entry])[-1]
    return last.get("kind") or entry.get("instruction", "")


def outcome_of(entry: Entry) -> str:
    """Empty unless a simulator judged the episode."""
    return {True: "success", False: "failure", None: ""}[entry.get("success")]


def find_traces(path: Path) -> tuple[Path, list[Entry]]:
    """The episodes of a run, a folder of traces or one trace, and where their paths start."""
    folder = path.parent if path.is_file() else path
    run = folder.absolute().parent if folder.absolute().name == "traces" else folder
    if path.is_file():
        files = [path.with_suffix(".jsonl")]
    else:
        files = sorted(path.glob("*.jsonl")) or sorted(path.glob("traces/*.jsonl"))
    if not files:
        raise InputError(f"'{path}' has no traces. Name a run, or a folder of .jsonl traces.")
    known = {Path(entry["trace"]).name: entry for entry in _stored_entries(run / "results.json")}
    entries = []
    for place, file in enumerate(files):
        number = re.fullmatch(r"episode_(\d+)", file.stem)
        entry = known.get(file.name, {"episode": int(number[1]) if number else place})
        entries.append(entry | {"trace": file.name})
    return files[0].parent, sorted(entries, key=lambda entry: entry["episode"])


def slot_name(line: Line, slot: int) -> str:
    """Empty if the slot has no name, as in all older traces."""
    return line["slot_names"][slot] if line.get("slot_names") else ""


def _stored_entries(path: Path) -> list[Entry]:
    try:
        return entries_of(json.loads(path.read_bytes())) if path.exists() else []
    except (KeyError, OSError, TypeError, ValueError) as error:
        raise InputError(f"'{path}' does not hold an evaluation's results ({error}).") from error


def _rows(archive: zipfile.ZipFile, key: str, rows: Sequence[int]) -> list[np.ndarray]:
    """Some rows of a uint8 array. A long episode's whole array would not fit in memory."""
    with archive.open(f"{key}.npy") as member:
        np.lib.format.read_magic(member)
        (_, *shape), _, _ = np.lib.format.read_array_header_1_0(member)
        size, start, found = math.prod(shape), member.tell(), []
        for row in rows:
            member.seek(start + row * size)
            found.append(np.frombuffer(member.read(size), np.uint8).reshape(shape))
        return found

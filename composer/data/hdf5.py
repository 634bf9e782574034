"""HDF5 demonstrations: robomimic's and LIBERO's `data/demo_N`, and ACT's file for each episode."""

import json
import re
from bisect import bisect_right
from collections.abc import Iterator
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from composer.data.dataset import (
    USUAL_FIELDS,
    Fields,
    Frame,
    Reader,
    Span,
    Unreadable,
    column_names,
    numbered,
)
from composer.data.images import as_rgb, decoded, is_rgb, pixel_range
from composer.system import limits
from composer.system.errors import InputError

SUFFIXES = (".hdf5", ".h5")
USUAL_STATES = (
    r"(.*/)?(ee_states|gripper_states)",
    r"(.*/)?robot\d_(eef_pos|eef_quat|gripper_qpos)",
    r"state",
)
"""LIBERO's, robomimic's and our own. Others, such as `object`, hold what no robot knows."""
USUAL_ACTIONS = (r"actions", r"action|base_action")
"""robomimic's, then ACT's with Mobile ALOHA's base."""
OBSERVATIONS = ("obs", "observations")
AT_ONCE = 64
"""How many frames are read together. More would save little time, and cost memory."""


class Demo(NamedTuple):
    path: Path
    group: str
    """Where it is in the file. In ACT's layout, this is the root."""
    is_upside_down: bool

    def __str__(self) -> str:
        name = self.group.rpartition("/")[2]
        return f"{self.path}, {name}" if name else str(self.path)


class Hdf5Dataset(Reader):
    description = "HDF5 demonstrations"
    looks_like = "an HDF5 file of robomimic, LIBERO or ACT, or a folder of them"

    def __init__(self, root: Path, fields: Fields = USUAL_FIELDS) -> None:
        import h5py

        super().__init__(root, fields)
        self.spans, self.paths, self.starts = [], _files(root), [0]
        self.demos: list[Demo] = []
        self._validation: list[int] = []
        for path in self.paths:
            try:
                with h5py.File(path, "r") as file:
                    self._index(path, file)
            except InputError:
                raise
            except (KeyError, OSError, ValueError) as error:
                raise InputError(
                    f"{path} is cut short or damaged ({error}). Get a whole copy."
                ) from error
        self.spans = numbered(self.spans)
        self.reserved = frozenset(self.spans[position].number for position in self._validation)

    @staticmethod
    def recognises(root: Path) -> bool:
        return bool(_files(root))

    def frames(self, ids: range) -> Iterator[Frame]:
        import h5py

        position = bisect_right(self.starts, ids.start) - 1
        demo, first = self.demos[position], ids.start - self.starts[position]
        names = [*self._action, *self._state, *self.cameras.values()]
        for start in range(first, first + len(ids), AT_ONCE):
            steps = slice(start, min(start + AT_ONCE, first + len(ids)))
            try:
                with h5py.File(demo.path, "r") as file:
                    read = {name: file[demo.group][name][steps] for name in names}
                for row in range(steps.stop - start):
                    if short := [name for name in names if row >= len(read[name])]:
                        raise Unreadable(demo, f"{short[0]} has too few rows")
                    yield self._frame(demo, {name: read[name][row] for name in names})
            except (KeyError, OSError) as error:
                raise Unreadable(demo, f"it cannot be read ({error})") from error

    def files(self) -> list[Path]:
        return self.paths

    def file_of(self, frame_id: int, camera: str | None = None) -> str:
        return str(self.demos[bisect_right(self.starts, frame_id) - 1])

    def _frame(self, demo: Demo, row: dict[str, np.ndarray]) -> Frame:
        images = {}
        for camera, name in self.cameras.items():
            if row[name].ndim == 1:  # ACT gives RGB to OpenCV's JPEG encoder, which expects BGR.
                image = decoded(row[name].tobytes())[..., ::-1]
            else:
                image = as_rgb(row[name], *self._ranges[camera])
            images[camera] = np.ascontiguousarray(image[::-1] if demo.is_upside_down else image)
        state, action = (
            np.hstack([np.ravel(row[name]) for name in names])
            for names in (self._state, self._action)
        )
        return Frame(images=images, state=state, action=action)

    def _index(self, path: Path, file: Any) -> None:
        data = file.get("data", file)
        self.origin = dict(data.attrs)
        said = "".join(_entry(data, "problem_info").get("language_instruction", "")).strip('"')
        valid = {name.decode() for name in file["mask/valid"]} if "mask/valid" in file else set()
        # Scenes that are described in BDDL are stored as OpenGL drew them, unless the file objects.
        convention = data.attrs.get("macros_image_convention", "opengl")
        is_upside_down = "bddl_file_name" in data.attrs and convention == "opengl"
        for name, group in demo_groups(path, data):
            if not self.demos:
                self._choose(path, group)
                rate = _entry(data, "env_args").get("env_kwargs", {}).get("control_freq")
                self.fps = float(data.attrs.get("fps", rate or 0)) or None
                self.action_repeat = int(data.attrs.get("hold", 1))
            if not (length := self._length(path, group)):
                continue
            if name in valid:
                self._validation.append(len(self.spans))
            self.demos.append(Demo(path, group.name, is_upside_down))
            self.starts.append(self.starts[-1] + length)
            text = _entry(group, "ep_meta").get("lang") or said or _instruction(group)
            self.spans.append(Span(range(*self.starts[-2:]), text, number=_number_in(name)))

    def _length(self, path: Path, episode: Any) -> int:
        """That of the longest state or action array. Also refuses frames that are too large."""
        names = (*self._action, *self._state, *self.cameras.values())
        arrays = {name: array for name in names if (array := episode.get(name)) is not None}
        for name, array in arrays.items():
            shape, place = array.shape[1:], f"{path}, {array.name},"
            if name in self._compressed:
                limits.require_within(prod(shape), limits.FRAME_BYTES, place, "bytes")
            else:
                limits.require_frame_within(shape, place)
        return max((len(a) for n, a in arrays.items() if n not in self.cameras.values()), default=0)

    def _choose(self, path: Path, episode: Any) -> None:
        """Finds the cameras, the state and the action in the first episode."""
        inside = next((f"{name}/" for name in OBSERVATIONS if name in episode), "")
        arrays = dict(_arrays(episode))
        observed = {n.removeprefix(inside): a for n, a in arrays.items() if n.startswith(inside)}
        self._compressed = {inside + n for n, a in observed.items() if _is_compressed(n, a)}
        self.cameras = {
            re.sub(r"^images?/|[_/](image|rgb)$", "", name).replace("/", "_"): inside + name
            for name, array in observed.items()
            if is_rgb(array.shape) or inside + name in self._compressed
        }
        if not (inside or self.fields.state or "state" in observed):
            raise InputError(
                f"{path} has neither data/demo_N/obs, as robomimic writes, nor observations, as "
                "ACT does. If it holds only simulator states, add observations with robomimic's "
                "dataset_states_to_obs.py. Otherwise name its arrays in data.state and "
                f"data.action. It has: {', '.join(list(arrays)[:20])}."
            )
        vectors = [n for n, a in arrays.items() if a.ndim < 4 and n not in self._compressed]
        states = [name.removeprefix(inside) for name in vectors if name.startswith(inside)]
        actions = [name for name in vectors if not name.startswith(("next_obs/", inside or "/"))]
        patterns = (*USUAL_STATES, "qpos") if inside == "observations/" else USUAL_STATES
        self.choose_fields("state", _usual(patterns, states) or ["state"], states)
        self.choose_fields("action", _usual(USUAL_ACTIONS, actions) or ["actions"], actions)
        self._state = [inside + name for name in self.state_fields]
        self._action = list(self.action_fields)
        self._length(path, episode)  # Refuses a frame that is too large, before any is read.
        self._ranges = {camera: pixel_range(arrays[name]) for camera, name in self.cameras.items()}
        self.state_names = column_names({n: prod(observed[n].shape[1:]) for n in self.state_fields})
        if len(self._action) > 1:
            self.action_names = column_names({n: prod(arrays[n].shape[1:]) for n in self._action})


def demo_groups(path: Path, data: Any) -> list[tuple[str, Any]]:
    """The groups under `data`, or else the file itself, each with a name that may number it."""
    if data.name == "/":
        return [(path.stem, data)]
    names = sorted(data, key=lambda name: (len(name), name))
    return [(name, group) for name in names if hasattr(group := data[name], "items")]


def _arrays(group: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Every array of numbers over time at any depth, by its path from the group."""
    for name, member in group.items():
        if hasattr(member, "items"):
            yield from _arrays(member, f"{prefix}{name}/")
        elif member is not None and member.shape and member.dtype.kind in "biuf":
            yield prefix + name, member


def _is_compressed(name: str, array: Any) -> bool:
    """ACT can store a camera as one padded JPEG for each row."""
    return name.startswith("images/") and array.ndim == 2 and array.dtype == np.uint8


def _usual(patterns: tuple[str, ...], names: list[str]) -> list[str]:
    """The names that match the first of the patterns that any name does."""
    found = ([name for name in names if re.fullmatch(pattern, name)] for pattern in patterns)
    return next(filter(None, found), [])


def _entry(group: Any, name: str) -> dict[str, Any]:
    return json.loads(group.attrs.get(name, "{}"))


def _instruction(episode: Any) -> str:
    text = episode.attrs.get("language_instruction", episode.attrs.get("instruction", ""))
    return text.decode() if isinstance(text, bytes) else str(text)


def _number_in(name: str) -> int:
    found = re.search(r"\d+$", name)
    return int(found[0]) if found else 0


def _files(root: Path) -> list[Path]:
    """In the order of their names, in which ACT's `episode_10` follows `episode_9`."""
    paths = [root] if root.is_file() else [*root.glob("*"), *root.glob("*/*")]
    return sorted(
        (path for path in paths if path.suffix in SUFFIXES and not path.name.startswith(".")),
        key=lambda path: [
            re.sub(r"(?<=^episode_)\d+", lambda n: n[0].zfill(9), p) for p in path.parts
        ],
    )

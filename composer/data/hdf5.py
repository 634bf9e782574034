"""robomimic's and LIBERO's HDF5: `data/demo_N` holds `actions` and an `obs` group."""

import json
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from composer.data.dataset import Frame, Reader, Span, Unreadable
from composer.system import limits
from composer.system.errors import InputError, suggest

SUFFIXES = (".hdf5", ".h5")
USUAL_STATES = (r"ee_states|gripper_states", r"robot\d_(eef_pos|eef_quat|gripper_qpos)", r"state")
"""LIBERO's, robomimic's and our own. Others, such as `object`, hold what no robot knows."""
AT_ONCE = 64


class Hdf5Dataset(Reader):
    looks_like = "an HDF5 file of robomimic or LIBERO, or a folder of them"
    has_fields = True

    def __init__(self, root: Path, state: Sequence[str] = ()) -> None:
        import h5py

        super().__init__(root, state)
        self.description, self.spans, self.paths = "HDF5 demonstrations", [], _files(root)
        self.demos: list[tuple[Path, str]] = []
        self.upside_down: set[Path] = set()
        self.starts = [0]
        for path in self.paths:
            try:
                with h5py.File(path, "r") as file:
                    self._index(path, file)
            except InputError:
                raise
            except (KeyError, OSError, ValueError) as error:
                raise InputError(
                    f"{path} is cut short, or lacks data/demo_N with actions and obs ({error}). "
                    "If it holds only states, add images with robomimic's dataset_states_to_obs.py."
                ) from error

    @staticmethod
    def recognises(root: Path) -> bool:
        return bool(_files(root))

    def frames(self, ids: range) -> Iterator[Frame]:
        import h5py

        number = bisect_right(self.starts, ids.start) - 1
        (path, demo), first = self.demos[number], ids.start - self.starts[number]
        upright = slice(None, None, -1 if path in self.upside_down else 1)
        for start in range(first, first + len(ids), AT_ONCE):
            steps = slice(start, min(start + AT_ONCE, first + len(ids)))
            names = ["actions", *(f"obs/{n}" for n in self._fields)]
            try:
                with h5py.File(path, "r") as file:
                    read = {name: file[f"data/{demo}/{name}"][steps] for name in names}
            except (KeyError, OSError) as error:
                raise Unreadable(self.file_of(ids.start), f"it cannot be read ({error})") from error
            for row in range(steps.stop - start):
                if short := [name for name in names if row >= len(read[name])]:
                    raise Unreadable(self.file_of(ids.start), f"{short[0]} has too few rows")
                yield Frame(
                    images={
                        camera: np.ascontiguousarray(read[f"obs/{name}"][row, upright])
                        for camera, name in self.cameras.items()
                    },
                    state=np.hstack([read[f"obs/{n}"][row].ravel() for n in self.state_fields]),
                    action=read["actions"][row],
                )

    def files(self) -> list[Path]:
        return self.paths

    def file_of(self, frame_id: int, camera: str | None = None) -> str:
        path, demo = self.demos[bisect_right(self.starts, frame_id) - 1]
        return f"{path}, {demo}"

    @property
    def _fields(self) -> list[str]:
        return [*self.state_fields, *self.cameras.values()]

    def _index(self, path: Path, file: Any) -> None:
        data = file["data"]
        said = _entry(data, "problem_info").get("language_instruction", "")
        valid = {name.decode() for name in file["mask/valid"]} if "mask/valid" in file else set()
        for name in sorted(data, key=lambda name: (len(name), name)):
            demo = data[name]
            if not self.demos:
                self._choose_fields(path, demo["obs"])
            arrays = [demo["actions"], *(demo["obs"].get(n, ()) for n in self.state_fields)]
            for array in (demo["actions"], *(demo["obs"].get(n) for n in self._fields)):
                if array is not None:
                    limits.require_frame_within(array.shape[1:], f"{path}, {array.name},")
            if not (length := max(map(len, arrays))):
                continue
            if name in valid:
                self.reserved |= {len(self.spans)}
            self.demos.append((path, name))
            self.starts.append(self.starts[-1] + length)
            text = _entry(demo, "ep_meta").get("lang") or "".join(said).strip('"')
            self.spans.append(Span(range(*self.starts[-2:]), text))
        self.origin = dict(data.attrs)
        # Scenes that are described in BDDL are stored as OpenGL drew them, unless the file objects.
        convention = data.attrs.get("macros_image_convention", "opengl")
        if "bddl_file_name" in data.attrs and convention == "opengl":
            self.upside_down.add(path)

    def _choose_fields(self, path: Path, observed: Any) -> None:
        self.cameras = {
            re.sub(r"_(image|rgb)$", "", name): name
            for name, array in observed.items()
            if array.ndim == 4 and array.shape[-1] == 3
        }
        vectors = [name for name, array in observed.items() if array.ndim <= 2]
        usual = ([name for name in vectors if re.fullmatch(p, name)] for p in USUAL_STATES)
        self.state_fields = self.state_fields or next(filter(None, usual), ["state"])
        for field in self.state_fields:
            if field not in vectors:
                raise InputError(
                    f"{path} has no obs/{field}. Name the fields that hold the robot's own state, "
                    f"as in data.state=[a,b]. {suggest(field, vectors)}"
                )


def _entry(group: Any, name: str) -> dict[str, Any]:
    return json.loads(group.attrs.get(name, "{}"))


def _files(root: Path) -> list[Path]:
    paths = [root] if root.is_file() else sorted([*root.glob("*"), *root.glob("*/*")])
    return [path for path in paths if path.suffix in SUFFIXES and not path.name.startswith(".")]

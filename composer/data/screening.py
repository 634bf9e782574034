"""Reads every frame once, and notes all that is wrong. `check` and `fit` both come here."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from itertools import chain, starmap
from typing import NamedTuple, TypeVar

import numpy as np

from composer.data.columns import SMOOTH, roughness, unwrapped
from composer.data.dataset import Dataset, Frame, Unreadable
from composer.system.console import track
from composer.system.processes import cores, in_processes

BLACK = 10
"""No channel of a black image exceeds this, even after compression."""
STILL = 16
"""No pixel of a frozen camera changes by more than this, even after compression."""
LEAST_FROZEN = 10
"""The fewest equal frames that count as frozen. A slow camera repeats each image a few times."""
LEAST_LEVELS = 4
"""A column with fewer distinct values is a switch, or an encoder at rest between two ticks."""
SUSTAINED = 0.5
"""A joint at work spans this share of its range in the middle 80% of its values. An idle joint that
only settles at the start does not."""
TOO_MUCH = 0.25
"""The share of an episode's frames that may be black, or of its motion that a camera may miss."""

PARTS = 100
"""Into how many jobs the work is cut, for the processes and the progress bar."""
MUCH_WORK = 2**28
"""The bytes of images from which it pays to start a process for each core."""

FLOATS = " (floats are read if they run from 0 to 1, from -1 to 1, or from 0 to 255)"

T = TypeVar("T")
Keep = Callable[[Iterator[tuple[int, Frame]]], T]
"""Consumes one job's sound frames. Each comes with its row among all the dataset's frames."""


class Fault(NamedTuple):
    file: str
    first: int
    last: int
    """Frame ids."""
    problem: str
    harmful: bool = True
    of_camera: bool = False
    """Judged from what the images show, so a person may know better."""


def screen(
    dataset: Dataset, cameras: Sequence[str], keep: Keep[T], label: str
) -> tuple[list[Fault], list[T]]:
    """Returns the faults, and what `keep` made of each job. Jobs may run in other processes."""
    example, stretches = dataset.example(), dataset.stretches()
    rows = np.cumsum([0, *map(len, stretches)]).tolist()
    placed, size = list(zip(stretches, rows, strict=False)), -(-len(stretches) // PARTS)
    parts = [placed[start : start + size] for start in range(0, len(placed), size)]
    work = partial(_screen_part, dataset, example, cameras, keep)
    if cores() > 1 and rows[-1] * sum(i.nbytes for i in example["images"].values()) > MUCH_WORK:
        done = list(in_processes(work, parts, label))
    else:
        done = list(track(map(work, parts), label, len(parts)))
    return [fault for faults, _ in done for fault in faults], [kept for _, kept in done]


def _screen_part(
    dataset: Dataset,
    example: Frame,
    cameras: Sequence[str],
    keep: Keep[T],
    stretches: list[tuple[range, int]],
) -> tuple[list[Fault], T]:
    found: list[Fault] = []

    def sound_frames(ids: range, first_row: int) -> Iterator[tuple[int, Frame]]:
        faults, watches = [], {camera: _Watch() for camera in cameras}
        for frame_id, frame in _frames_or_errors(dataset, ids):
            if isinstance(frame, Unreadable):
                last = frame_id if frame.alone else ids[-1]
                faults.append(Fault(frame.file, frame_id, last, frame.problem))
            elif flaw := _flaw(frame, example, cameras):
                faults.append(
                    Fault(dataset.file_of(frame_id, flaw[0]), frame_id, frame_id, flaw[1])
                )
            else:
                yield first_row + frame_id - ids.start, frame
                for camera, watch in watches.items():
                    watch.see(frame_id, frame["images"][camera], frame["state"])
        for camera, watch in watches.items():
            faults += watch.faults(dataset.file_of(ids.start, camera), camera)
        found.extend(_joined(faults))

    return found, keep(chain.from_iterable(starmap(sound_frames, stretches)))


def _frames_or_errors(dataset: Dataset, ids: range) -> Iterator[tuple[int, Frame | Unreadable]]:
    at = ids.start
    while at < ids.stop:
        try:
            for frame in dataset.frames(range(at, ids.stop)):
                yield at, frame
                at += 1
        except Unreadable as error:
            yield at, error
            at = at + 1 if error.alone else ids.stop


def _flaw(frame: Frame, example: Frame, cameras: Sequence[str]) -> tuple[str | None, str] | None:
    """The camera at fault, if it is one, and the problem."""
    for camera in cameras:
        image, shape = frame["images"][camera], (*example["images"][camera].shape[:2], 3)
        if image.dtype != np.uint8 or image.shape != shape:
            problem = f"camera '{camera}' gives {image.dtype} {image.shape}, not uint8 {shape}"
            return camera, problem + FLOATS * (image.dtype.kind == "f")
    for name in ("state", "action"):
        if frame[name].shape != (width := example[name].size,):
            return None, f"the {name} has shape {frame[name].shape}, not ({width},)"
        if not (finite := np.abs(frame[name]) < np.finfo(np.float32).max).all():
            return None, f"the {name} is NaN or infinite in column {finite.argmin()}"
    return None


def _joined(faults: list[Fault]) -> list[Fault]:
    """Joins the same fault in consecutive frames into one."""
    joined: list[Fault] = []
    for fault in faults:
        if joined and joined[-1]._replace(first=0, last=joined[-1].last + 1) == fault._replace(
            first=0, last=fault.first
        ):
            joined[-1] = joined[-1]._replace(last=fault.last)
        else:
            joined.append(fault)
    return joined


class _Watch:
    """Looks for a camera that is black, or that shows one image while the robot moves."""

    def __init__(self) -> None:
        self.black: list[int] = []
        self.stills: list[list[int]] = []
        """Runs of frames that all look like their first."""
        self.states: dict[int, np.ndarray] = {}

    def see(self, frame_id: int, image: np.ndarray, state: np.ndarray) -> None:
        self.states[frame_id], pixels = state, image.astype(np.int16)
        if pixels.max() <= BLACK:
            self.black.append(frame_id)
        elif self.stills and np.abs(pixels - self.anchor).max() <= STILL:
            self.stills[-1].append(frame_id)
        else:
            self.anchor: np.ndarray = pixels
            self.stills.append([frame_id])

    def faults(self, file: str, camera: str) -> Iterator[Fault]:
        harmful = len(self.black) > max(1, TOO_MUCH * len(self.states))
        for frame_id in self.black:
            yield Fault(file, frame_id, frame_id, f"camera '{camera}' is black", harmful, True)
        for run in self.stills:
            if len(run) >= LEAST_FROZEN and self._share_of_motion(run) > TOO_MUCH:
                problem = f"camera '{camera}' is frozen while the robot moves"
                yield Fault(file, run[0], run[-1], problem, of_camera=True)

    def _share_of_motion(self, run: list[int]) -> float:
        """How much of its range in the episode the median moving column covers in these frames."""
        paths = self._paths
        if not paths.size:
            return 0
        during = paths[np.searchsorted(list(self.states), run)]
        return float(np.median(np.ptp(during, axis=0) / np.ptp(paths, axis=0)))

    @cached_property
    def _paths(self) -> np.ndarray:
        """The state's columns that move, unwrapped. A sensor's noise is no motion, at any size."""
        states = unwrapped(np.array(list(self.states.values())))
        levels = (np.diff(np.sort(states, axis=0), axis=0) > 0).sum(0) + 1
        paths = states[:, (roughness([states]) < SMOOTH) & (levels >= LEAST_LEVELS)]
        low, high = np.percentile(paths, [10, 90], axis=0) if paths.size else (0, 0)
        is_sustained = high - low > SUSTAINED * np.ptp(paths, axis=0)
        return paths[:, is_sustained] if is_sustained.any() else paths

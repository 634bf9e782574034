"""What every reader provides: episodes of frames, read from disk when asked for."""

import hashlib
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, Self, TypedDict

import numpy as np

from composer.system.errors import InputError
from composer.system.limits import require_frame_within

LEAST_RANGE = 2e-3
"""A column that varies less counts as constant."""


class Frame(TypedDict):
    images: dict[str, np.ndarray]
    """For each camera, uint8 height x width x 3."""
    state: np.ndarray
    action: np.ndarray


class Unreadable(InputError):
    """A frame cannot be read: it `alone`, or the rest of its episode too."""

    def __init__(self, file: object, problem: str, alone: bool = False) -> None:
        super().__init__(f"{file}: {problem}. Mend or replace the file.")
        self.file, self.problem, self.alone = str(file), problem, alone


@dataclass(frozen=True)
class Span:
    """An episode's place among the dataset's frames. Spans may overlap."""

    ids: range
    instruction: str = ""
    changes: tuple[tuple[int, str], ...] = ()
    """Each later instruction, after the step from which it holds."""
    number: int = 0
    """Among all the dataset's episodes, even where only some are used."""
    weight: float = 1.0
    """How often each of its frames is drawn, against other episodes'."""

    def said_at(self, step: int) -> str:
        return [self.instruction, *(text for start, text in self.changes if start <= step)][-1]

    def moved(self, by: int) -> "Span":
        return replace(self, ids=range(self.ids.start + by, self.ids.stop + by))

    def pieces(self) -> list["Span"]:
        """One for each instruction."""
        starts = [0, *(start for start, _ in self.changes), len(self.ids)]
        return [
            replace(self, ids=self.ids[start:stop], instruction=self.said_at(start), changes=())
            for start, stop in pairwise(starts)
        ]


class Dataset(ABC):
    spans: list[Span]
    description: str
    play: Sequence[Span] = ()
    """Stretches without an instruction, for the world model alone."""
    reserved: frozenset[int] = frozenset()
    """The numbers of episodes that are kept from training."""
    notes: Sequence[str] = ()
    """Harmless departures from the format."""
    angles: tuple[int, ...] = ()
    """State columns that wrap at pi."""
    switches: tuple[int, ...] = ()
    """Action columns that must be exactly -1 or +1."""
    action_limit: float | None = None
    """The largest size that an action column may have."""
    action_repeat: int = 1
    """For how many of the robot's steps each frame's action lasts."""
    fps: float | None = None
    """Frames a second, if the data says."""
    state_names: Sequence[str] = ()
    action_names: Sequence[str] = ()
    """One for each column, if the data names them."""
    origin: Mapping[str, Any] = {}
    """What the files say of how they were made. Our recorders name their `environment` here."""
    simulator: str | None = None
    """The Gymnasium id of the environment that has adopted this data, for rollouts."""
    simulator_options: Mapping[str, Any] = {}

    def __init__(self, root: Path, state: Sequence[str] = ()) -> None:
        """`state` names the fields that make up the robot's state, if not the format's usual."""
        self.root, self.state_fields = root, list(state)

    @abstractmethod
    def frames(self, ids: range) -> Iterator[Frame]:
        """Part of one of `stretches`. It keeps no file open after, and threads may share it."""

    @abstractmethod
    def files(self) -> Iterable[Path | str]:
        """Every file that the episodes are read from."""

    @abstractmethod
    def file_of(self, frame_id: int, camera: str | None = None) -> str:
        """Where a frame's image is, or else its state and action."""

    def held_out(self) -> "Dataset | None":
        kept = [span for span in self.spans if span.number in self.reserved]
        return self.only(kept) if kept else None

    def unannotated(self) -> list[Span]:
        """What could become `play`."""
        return []

    def only(self, spans: Iterable[Span]) -> Self:
        part = copy(self)
        part.spans = list(spans)
        return part

    def example(self) -> Frame:
        """The first frame of the first episode that has one to read."""
        errors = []
        for span in self.spans:
            try:
                frame = next(self.frames(span.ids[:1]))
            except Unreadable as error:
                errors.append(error)
                continue
            for array in (frame["state"], frame["action"], *frame["images"].values()):
                require_frame_within(array.shape, f"A frame of '{self.root}'")
            return frame
        raise errors[0]

    def stretches(self) -> list[range]:
        """Every frame that is used, once and in order. Only spans that overlap are joined."""
        joined: list[range] = []
        for ids in sorted((s.ids for s in (*self.spans, *self.play)), key=lambda ids: ids.start):
            if joined and ids.start < joined[-1].stop:
                joined[-1] = range(joined[-1].start, max(joined[-1].stop, ids.stop))
            else:
                joined.append(ids)
        return joined

    def fingerprint(self) -> str:
        """Changes when any file of the dataset does."""
        digest = hashlib.sha256(f"{self.root.absolute()} {self.state_fields}".encode())
        for path in self.files():
            try:
                status = os.stat(path)  # noqa: PTH116 (there may be millions)
                digest.update(b"%d %d\n" % (status.st_size, status.st_mtime_ns))
            except FileNotFoundError:
                digest.update(b"missing\n")
        return digest.hexdigest()

    def __len__(self) -> int:
        return len(self.spans)

    def __getitem__(self, index: int) -> "Episode":
        return Episode(self, self.spans[index])

    def __iter__(self) -> Iterator["Episode"]:
        return (Episode(self, span) for span in self.spans)


class Reader(Dataset):
    """A format on disk."""

    looks_like: str
    """For the message about a path that no reader recognises."""
    has_fields = False
    """Whether its features have names, by which a user can choose the state."""

    @staticmethod
    @abstractmethod
    def recognises(root: Path) -> bool: ...


@dataclass(frozen=True)
class Episode(Sequence):
    """Going through it in order is far quicker than indexing, above all for video."""

    dataset: Dataset
    span: Span

    def __len__(self) -> int:
        return len(self.span.ids)

    def __getitem__(self, step: Any) -> Any:
        steps = range(len(self))[step]
        if isinstance(steps, range):
            return [self[index] for index in steps]
        return next(self._from(steps, steps + 1))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return self._from(0, len(self))

    def _from(self, start: int, stop: int) -> Iterator[dict[str, Any]]:
        for step, frame in enumerate(self.dataset.frames(self.span.ids[start:stop]), start):
            yield {**frame, "instruction": self.span.said_at(step)}

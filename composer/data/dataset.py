"""What every reader provides: episodes of frames, read from disk when asked for."""

import hashlib
import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self, TypedDict

import numpy as np

from composer.data.other_formats import LFS_POINTER, is_lfs_pointer
from composer.system.errors import InputError, suggest
from composer.system.limits import require_frame_within

Kind = Literal["state", "action"]
KINDS: tuple[Kind, ...] = ("state", "action")
SAME_RATE = 0.01
"""Frame rates that differ by less than this share are the same, as 29.97 and 30 are."""
ROBOT_FACTS = (
    *("angles", "switches", "action_limit", "action_repeat", "fps"),
    *("state_names", "action_names", "simulator", "simulator_options"),
)


class Frame(TypedDict):
    images: dict[str, np.ndarray]
    """For each camera, uint8 height x width x 3."""
    state: np.ndarray
    action: np.ndarray


class Fields(NamedTuple):
    """The stored fields that a user names as the state and the action. Empty means the usual."""

    state: Sequence[str] = ()
    action: Sequence[str] = ()


USUAL_FIELDS = Fields()


class Unreadable(InputError):
    """A frame cannot be read. Unless it is that frame `alone`, nor can the rest of its episode."""

    def __init__(self, file: object, problem: str, alone: bool = False) -> None:
        if is_lfs_pointer(str(file)):
            problem = LFS_POINTER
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
    """The dataset's own number for the episode. If a reader gives none, they count from 0."""
    weight: float = 1.0
    """How often each of its frames is drawn, against other episodes'."""
    position: int = field(default=0, repr=False)
    """Its index among all the dataset's episodes, even where only some are used."""

    def said_at(self, step: int) -> str:
        return [self.instruction, *(text for start, text in self.changes if start <= step)][-1]

    def moved(self, by: int) -> "Span":
        return replace(self, ids=range(self.ids.start + by, self.ids.stop + by))

    def pieces(self) -> list["Span"]:
        """Cuts the span wherever its instruction changes."""
        starts = [0, *(start for start, _ in self.changes), len(self.ids)]
        return [
            replace(self, ids=self.ids[start:stop], instruction=self.said_at(start), changes=())
            for start, stop in pairwise(starts)
        ]


class Dataset(ABC):
    """A sequence of episodes. `data[i]` goes by position, and `data.episode(n)` by number."""

    spans: list[Span]
    description: str
    cameras: Mapping[str, Any] = {}
    """Where each camera is stored. `frames` reads only these, so unused cameras cost nothing."""
    state_fields: Sequence[str] = ()
    action_fields: Sequence[str] = ()
    """The stored fields that are joined into the state and the action."""
    has_usual_fields = True
    """False if the user named other fields than the format's usual ones."""
    play: Sequence[Span] = ()
    """Stretches without an instruction, for the world model alone."""
    reserved: frozenset[int] = frozenset()
    """The numbers of episodes that are kept from training."""
    has_own_split = False
    """Whether the files, and not `data.held_out`, say which episodes are held out."""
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

    def __init__(self, root: Path) -> None:
        self.root = root

    @abstractmethod
    def frames(self, ids: range) -> Iterator[Frame]:
        """Reads consecutive frames of one of `stretches`. Threads may call it at the same time."""

    @abstractmethod
    def files(self) -> Iterable[Path | str]:
        """Every file that the episodes are read from."""

    @abstractmethod
    def file_of(self, frame_id: int, camera: str | None = None) -> str:
        """The file of a frame's image from `camera`, or else of its state and action."""

    def held_out(self) -> "Dataset | None":
        """The validation episodes, if there are any."""
        kept = [span for span in self.spans if span.number in self.reserved]
        return self.only(kept) if kept else None

    def unannotated(self) -> list[Span]:
        """The frames that belong to no episode, which `data.play` can add to `play`."""
        return []

    def only(self, spans: Iterable[Span]) -> Self:
        """A copy that has only these episodes."""
        part = copy(self)
        part.spans = list(spans)
        return part

    def describe_as(self, other: "Dataset") -> None:
        """Takes over all that another dataset knows of the robot and its simulator."""
        for name in ROBOT_FACTS:
            setattr(self, name, getattr(other, name))

    def with_cameras(self, names: Collection[str]) -> Self:
        """A copy that reads no other camera."""
        part = copy(self)
        part.cameras = {name: place for name, place in self.cameras.items() if name in names}
        return part

    def episode(self, number: int) -> "Episode":
        """The episode with this number of the dataset's own."""
        for span in self.spans:
            if span.number == number:
                return Episode(self, span)
        numbers = [span.number for span in self.spans]
        raise InputError(
            f"'{self.root}' has no episode {number}. Its {len(self)} episodes have numbers from "
            f"{min(numbers)} to {max(numbers)}."
        )

    def sample(self, count: int) -> list["Episode"]:
        """At most `count` episodes, spread evenly from the first to the last."""
        positions = np.linspace(0, len(self) - 1, min(count, len(self))).astype(int)
        return [self[position] for position in positions.tolist()]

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
            if empty := [kind for kind in KINDS if not frame[kind].size]:
                raise InputError(f"'{self.root}' has an empty {empty[0]}. Name data.{empty[0]}.")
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

    def sources(self) -> "dict[int, Dataset]":
        """The datasets that this one strings together, by the id that each one's frame 0 gets."""
        return {0: self}

    def versions(self) -> dict[str, str]:
        """For each dataset on disk that this one reads, a digest of its files' sizes and times."""
        return {str(self.root.absolute()): version_of(self.files())}

    def variant(self) -> str:
        """Describes all else that the frames depend on, such as the chosen fields."""
        return f"{self.state_fields} {self.action_fields}"

    def __len__(self) -> int:
        return len(self.spans)

    def __getitem__(self, index: int) -> "Episode":
        return Episode(self, self.spans[index])

    def __iter__(self) -> Iterator["Episode"]:
        return (Episode(self, span) for span in self.spans)


class Reader(Dataset):
    """A dataset in one format on disk. Its constructor sets `spans`."""

    looks_like: str
    """Describes the format, in the message about a path that no reader recognises."""

    def __init__(self, root: Path, fields: Fields = USUAL_FIELDS) -> None:
        super().__init__(root)
        self.fields = fields

    @staticmethod
    @abstractmethod
    def recognises(root: Path) -> bool:
        """Whether this file or folder is in the reader's format."""

    def choose_fields(self, kind: Kind, usual: Sequence[str], stored: Collection[str]) -> None:
        """Sets `state_fields` or `action_fields` to those the user named, or else to `usual`."""
        chosen = list(getattr(self.fields, kind) or usual)
        for name in chosen:
            if name not in stored:
                raise InputError(
                    f"'{self.root}' has no field '{name}'. Name the fields that hold the robot's "
                    f"own {kind}, as in data.{kind}=[a,b]. {suggest(name, stored)}"
                )
        self.has_usual_fields &= chosen == list(usual)
        setattr(self, f"{kind}_fields", chosen)


class Derived(Dataset):
    """A dataset whose frames are computed from those of another."""

    def __init__(self, original: Dataset) -> None:
        super().__init__(original.root)
        self.original, self.description = original, original.description
        self.describe_as(original)

    def files(self) -> Iterable[Path | str]:
        return self.original.files()

    def versions(self) -> dict[str, str]:
        return self.original.versions()


@dataclass(frozen=True)
class Episode(Sequence):
    """A sequence of frames. Iterating is far quicker than indexing, above all for video."""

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


def numbered(spans: Sequence[Span]) -> list[Span]:
    """Gives each span its position, which is also its number unless the numbers are distinct."""
    has_own = len({span.number for span in spans}) == len(spans)
    return [
        replace(span, position=position, number=span.number if has_own else position)
        for position, span in enumerate(spans)
    ]


def changes_in(said: Sequence[str]) -> tuple[tuple[int, str], ...]:
    """A span's `changes`, from the instruction of each of its frames."""
    return tuple((n, said[n]) for n in range(1, len(said)) if said[n] != said[n - 1])


def column_names(widths: Mapping[str, int]) -> list[str]:
    """Names such as `eef_pos.0`, for the columns of fields whose own columns have no names."""
    return [
        name if width == 1 else f"{name}.{column}"
        for name, width in widths.items()
        for column in range(width)
    ]


def version_of(files: Iterable[Path | str]) -> str:
    """Changes when the size or the modification time of any file does."""
    digest = hashlib.sha256()
    for path in files:
        try:
            status = os.stat(path)  # noqa: PTH116 (there may be millions)
            digest.update(b"%d %d\n" % (status.st_size, status.st_mtime_ns))
        except FileNotFoundError:
            digest.update(b"missing\n")
    return digest.hexdigest()

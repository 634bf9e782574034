"""What every reader provides: episodes of frames, read from disk when asked for."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from composer.errors import InputError


class Frame(TypedDict):
    images: dict[str, np.ndarray]
    """For each camera, uint8 height x width x 3."""
    state: np.ndarray
    action: np.ndarray


@dataclass(frozen=True)
class Span:
    """An episode's place among the dataset's frames. Spans may overlap."""

    ids: range
    instruction: str = ""


class Dataset(ABC):
    spans: list[Span]
    angles: tuple[int, ...] = ()
    """State columns that wrap at pi."""
    switches: tuple[int, ...] = ()
    """Action columns that must be exactly -1 or +1."""
    action_limit: float | None = None
    """The largest size that an action column may have."""
    simulator: str | None = None
    """The Gymnasium id of a world in which a policy for this data can be rolled out."""
    description: str

    def __init__(self, root: Path) -> None:
        self.root = root

    @staticmethod
    @abstractmethod
    def recognises(root: Path) -> bool: ...

    @abstractmethod
    def read(self, frame_id: int) -> Frame: ...

    @abstractmethod
    def files(self) -> Iterable[Path]:
        """Every file that the episodes are read from."""

    def held_out(self) -> "Dataset | None":
        """Episodes that the format itself keeps from training."""
        return None

    def locate(self, frame_id: int) -> str:
        """Where a frame is, for an error message."""
        return f"{self.root}, frame {frame_id}"

    def frame_ids(self) -> np.ndarray:
        """The distinct frames of all episodes, in order."""
        return np.unique(np.concatenate([span.ids for span in self.spans]))

    def fingerprint(self) -> str:
        """Changes when any file of the dataset does."""
        digest = hashlib.sha256()
        for path in self.files():
            try:
                status = path.stat()
            except FileNotFoundError:
                raise InputError(f"{path} is missing. Unpack the whole dataset.") from None
            digest.update(f"{path.absolute()} {status.st_size} {status.st_mtime_ns}\n".encode())
        return digest.hexdigest()

    def __len__(self) -> int:
        return len(self.spans)

    def __getitem__(self, index: int) -> "Episode":
        return Episode(self, self.spans[index])

    def __iter__(self) -> Iterator["Episode"]:
        return (Episode(self, span) for span in self.spans)


@dataclass(frozen=True)
class Episode(Sequence):
    dataset: Dataset
    span: Span

    def __len__(self) -> int:
        return len(self.span.ids)

    def __getitem__(self, step: Any) -> Any:
        if isinstance(step, slice):
            return [self[index] for index in range(len(self))[step]]
        return {**self.dataset.read(self.span.ids[step]), "instruction": self.span.instruction}

"""A reader for a folder of `demo_*.npz` files, each of which is one episode.

A file has the arrays `image`, `state` and `action`, with a row for each step, and an `instruction`.
"""

from bisect import bisect_right
from collections.abc import Iterator
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from composer.data.dataset import Fields, Frame, Reader, Span, Unreadable

PATTERN = "demo_*.npz"


class NpzReader(Reader):
    description = "episodes in .npz files"
    looks_like = f"a folder of {PATTERN} files"

    @staticmethod
    def recognises(root: Path) -> bool:
        return any(root.glob(PATTERN))

    def __init__(self, root: Path, fields: Fields) -> None:
        super().__init__(root, fields)
        self.paths, self.spans, start = sorted(root.glob(PATTERN)), [], 0
        for path in self.paths:
            actions, instruction = read(path, "action", "instruction")
            self.spans.append(Span(range(start, start + len(actions)), str(instruction)))
            start += len(actions)
        # Kept apart from `spans`, from which a training or validation part drops episodes.
        self.starts = [span.ids.start for span in self.spans]

    def frames(self, ids: range) -> Iterator[Frame]:
        episode = self._episode_of(ids.start)
        images, states, actions = read(self.paths[episode], "image", "state", "action")
        for row in (frame_id - self.starts[episode] for frame_id in ids):
            yield Frame(images={"top": images[row]}, state=states[row], action=actions[row])

    def files(self) -> list[Path]:
        return self.paths

    def file_of(self, frame_id: int, camera: str | None = None) -> str:
        return str(self.paths[self._episode_of(frame_id)])

    def _episode_of(self, frame_id: int) -> int:
        return bisect_right(self.starts, frame_id) - 1


def read(path: Path, *names: str) -> list[np.ndarray]:
    try:
        with np.load(path) as arrays:
            return [arrays[name] for name in names]
    except (BadZipFile, EOFError, KeyError, OSError, ValueError) as error:
        raise Unreadable(path, str(error)) from error

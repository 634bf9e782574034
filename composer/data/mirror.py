"""Mirror augmentation: doubles a dataset whose task is symmetric."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from composer.data.dataset import Dataset, Derived, Frame
from composer.recipe.stages import Augmentation

MIRRORS = {
    "left_right": (False, [0]),
    "up_down": (False, [1]),
    "diagonal": (True, []),
    "antidiagonal": (True, [0, 1]),
}
"""Whether x and y change places, and which of them are then reversed."""


class Mirrored(Derived):
    """Every episode, then its mirror image. Other columns and the instruction stay as they are."""

    def __init__(self, original: Dataset, settings: Augmentation) -> None:
        assert settings.mirror and settings.points
        super().__init__(original)
        self.mirror, self.points = settings.mirror, settings.points
        self.spans = original.spans + [span.moved(self._gap) for span in original.spans]
        self.play = original.play

    def frames(self, ids: range) -> Iterator[Frame]:
        start = ids.start % self._gap
        frames = self.original.frames(range(start, start + len(ids)))
        return frames if ids.start < self._gap else map(self._mirrored, frames)

    def _mirrored(self, frame: Frame) -> Frame:
        swaps, axes = MIRRORS[self.mirror]
        images = {
            camera: np.flip(
                image.swapaxes(0, 1) if swaps else image, tuple(1 - axis for axis in axes)
            )
            for camera, image in frame["images"].items()
        }
        for values, columns in (
            (frame["state"], self.points.state),
            (frame["action"], self.points.action),
        ):
            point = values[columns[::-1] if swaps else columns]
            point[axes] = self.points.extent - point[axes]
            values[columns] = point
        return Frame(images=images, state=frame["state"], action=frame["action"])

    def variant(self) -> str:
        return f"{self.original.variant()} {self.mirror} {self.points}"

    def file_of(self, frame_id: int, camera: str | None = None) -> str:
        return self.original.file_of(frame_id % self._gap, camera)

    @cached_property
    def _gap(self) -> int:
        return self.original.stretches()[-1].stop

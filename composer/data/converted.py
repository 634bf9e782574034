"""A dataset in other units, in another order of columns, or at a lower frame rate."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from composer.data.dataset import Dataset, Derived, Frame, Kind, Span, changes_in


class Conversion(NamedTuple):
    order: list[int]
    """The stored column for each new one."""
    scale: list[float]

    def apply(self, values: np.ndarray) -> np.ndarray:
        if values.shape[-1:] != (len(self.order),):
            return values  # A fault, which is named when the frames are checked.
        return values[..., self.order] * self.scale


class Converted(Derived):
    """Frame n stands for the `stride` stored frames from n x `stride` on.

    It has the first one's observation, and the last one's action: the target for the step's end.
    """

    def __init__(
        self, original: Dataset, conversions: Mapping[Kind, Conversion], stride: int
    ) -> None:
        super().__init__(original)
        self.conversions, self.stride = conversions, stride
        self.spans = [span for span in map(self._thinned, original.spans) if span.ids]
        self.play = [span for span in map(self._thinned, original.play) if span.ids]

    def frames(self, ids: range) -> Iterator[Frame]:
        stored = self.original.frames(range(ids.start * self.stride, ids.stop * self.stride))
        for group in zip(*[iter(stored)] * self.stride, strict=True):
            yield Frame(
                images=group[0]["images"],
                state=self.conversions["state"].apply(group[0]["state"]),
                action=self.conversions["action"].apply(group[-1]["action"]),
            )

    def variant(self) -> str:
        is_same = self.stride == 1 and all(
            order == sorted(order) and set(scale) <= {1}
            for order, scale in self.conversions.values()
        )
        return self.original.variant() + f" {self.conversions} {self.stride}" * (not is_same)

    def file_of(self, frame_id: int, camera: str | None = None) -> str:
        return self.original.file_of(frame_id * self.stride, camera)

    def _thinned(self, span: Span) -> Span:
        ids = range(-(-span.ids.start // self.stride), span.ids.stop // self.stride)
        if not span.changes:
            return replace(span, ids=ids)
        said = [span.said_at(frame_id * self.stride - span.ids.start) for frame_id in ids] or [""]
        return replace(span, ids=ids, instruction=said[0], changes=changes_in(said))

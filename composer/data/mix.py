"""Several datasets as one, each drawn as often as its weight says."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

from composer.data.dataset import Dataset, Frame, Span
from composer.data.images import resized
from composer.system.errors import InputError


class Mix(Dataset):
    """The first dataset decides the images' sizes and the simulator."""

    def __init__(
        self, parts: Sequence[Dataset], weights: Sequence[float], cameras: Sequence[str]
    ) -> None:
        super().__init__(parts[0].root)
        parts = [part.with_cameras(cameras) for part in parts]
        self.parts, self.first = parts, parts[0].example()
        self.sizes = {camera: self.first["images"][camera].shape[:2] for camera in cameras}
        self.describe_as(parts[0])
        others = ", ".join(str(part.root) for part in parts[1:])
        self.description = f"a mix of {others} and {parts[0].description}"
        self.starts = [0, *accumulate(part.stretches()[-1].stop for part in parts)]
        self.spans, play = [], []
        for part, weight, start in zip(parts, weights, self.starts, strict=False):
            self._require_alike(part)
            share = weight / sum(len(span.ids) for span in part.spans)
            self.spans += [_moved(span, start, share) for span in part.spans]
            play += [_moved(span, start, share) for span in part.play]
        self.play = play

    def frames(self, ids: range) -> Iterator[Frame]:
        part, start = self._part(ids.start)
        for frame in part.frames(range(start, start + len(ids))):
            images = {
                name: resized(frame["images"][name], size) for name, size in self.sizes.items()
            }
            yield Frame(images=images, state=frame["state"], action=frame["action"])

    def files(self) -> Iterator[Path | str]:
        return (file for part in self.parts for file in part.files())

    def versions(self) -> dict[str, str]:
        return {root: version for part in self.parts for root, version in part.versions().items()}

    def variant(self) -> str:
        return " ".join(f"{part.root} {part.variant()}" for part in self.parts)

    def file_of(self, frame_id: int, camera: str | None = None) -> str:
        part, own_id = self._part(frame_id)
        return part.file_of(own_id, camera)

    def _part(self, frame_id: int) -> tuple[Dataset, int]:
        number = bisect_right(self.starts, frame_id) - 1
        return self.parts[number], frame_id - self.starts[number]

    def _require_alike(self, part: Dataset) -> None:
        frame, apart = part.example(), f"'{part.root}' cannot be mixed with '{self.root}'"
        if missing := [camera for camera in self.sizes if camera not in frame["images"]]:
            raise InputError(
                f"{apart}: it has no camera '{missing[0]}'. Name shared ones in data.cameras."
            )
        for name in ("state", "action"):
            if (own := len(frame[name])) != (wanted := len(self.first[name])):
                raise InputError(f"{apart}: its {name} has {own} columns, not {wanted}.")
        if part.action_repeat != self.action_repeat:
            raise InputError(
                f"{apart}: its actions last {part.action_repeat} steps, not {self.action_repeat}."
            )


def _moved(span: Span, by: int, weight: float) -> Span:
    return replace(span.moved(by), weight=weight)

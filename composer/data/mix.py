"""Several datasets as one, each drawn as often as its weight says."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

from composer.data.alignment import aligned
from composer.data.dataset import Dataset, Derived, Frame, Span
from composer.data.images import Size, resized
from composer.recipe.data import Data
from composer.system.errors import InputError


class Mix(Dataset):
    """The first dataset decides the images' sizes, the units, the rate and the simulator."""

    def __init__(self, first: Dataset, others: Sequence[Dataset], settings: Data) -> None:
        """`others` are those of `settings.mix`."""
        super().__init__(first.root)
        self.describe_as(first)
        images = first.example()["images"]
        self.sizes = {camera: images[camera].shape[:2] for camera in settings.cameras or images}
        self.parts = [first]
        for other, mixed in zip(others, settings.mix, strict=True):
            other = self._with_same_cameras(other)
            other = aligned(other, first, mixed, settings.action_offset)
            shown = other.example()["images"]
            sizes = {camera: shown[camera].shape[:2] for camera in self.sizes}
            self.parts.append(other if sizes == self.sizes else Resized(other, self.sizes))
        self.notes = [*first.notes, *(note for part in self.parts[1:] for note in part.notes)]
        roots = ", ".join(str(other.root) for other in others)
        self.description = f"a mix of {roots} and {first.description}"
        self.starts = [0, *accumulate(part.stretches()[-1].stop for part in self.parts)]
        self.spans, play = [], []
        weights = [1.0, *(mixed.weight for mixed in settings.mix)]
        for part, weight, start in zip(self.parts, weights, self.starts, strict=False):
            share = weight / sum(len(span.ids) for span in part.spans)
            self.spans += [_moved(span, start, share) for span in part.spans]
            play += [_moved(span, start, share) for span in part.play]
        self.play = play

    def frames(self, ids: range) -> Iterator[Frame]:
        part, start = self._part(ids.start)
        return part.frames(range(start, start + len(ids)))

    def sources(self) -> dict[int, Dataset]:
        return dict(zip(self.starts, self.parts, strict=False))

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

    def _with_same_cameras(self, other: Dataset) -> Dataset:
        other = other.with_cameras(self.sizes)
        images = other.example()["images"]
        if missing := [camera for camera in self.sizes if camera not in images]:
            raise InputError(
                f"'{other.root}' cannot be mixed with '{self.root}': it has no camera "
                f"'{missing[0]}'. Name shared ones in data.cameras."
            )
        return other


class Resized(Derived):
    def __init__(self, original: Dataset, sizes: dict[str, Size]) -> None:
        super().__init__(original)
        self.sizes, self.notes = sizes, original.notes
        self.spans, self.play = original.spans, original.play

    def frames(self, ids: range) -> Iterator[Frame]:
        for frame in self.original.frames(ids):
            images = {
                name: resized(frame["images"][name], size) for name, size in self.sizes.items()
            }
            yield Frame(images=images, state=frame["state"], action=frame["action"])

    def variant(self) -> str:
        return f"{self.original.variant()} {self.sizes}"

    def file_of(self, frame_id: int, camera: str | None = None) -> str:
        return self.original.file_of(frame_id, camera)


def _moved(span: Span, by: int, weight: float) -> Span:
    return replace(span.moved(by), weight=weight)

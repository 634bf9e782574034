"""The slots' masks of one decision, in every camera."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import torch
import torch.nn.functional as F

from composer.data.images import Size


@dataclass(frozen=True)
class Masks(Mapping[str, np.ndarray]):
    """By camera: slots x height x width, where the slots of other cameras are empty.

    At a real camera's size that is tens of megabytes, so it is made only when it is asked for.
    """

    draw: Callable[[], dict[str, np.ndarray]]
    """Gives `own`."""
    sizes: Mapping[str, Size]
    """Of the images as they were given."""
    _made: dict[str, np.ndarray] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def own(self) -> dict[str, np.ndarray]:
        """Each camera's own slots, at the size at which the policy saw it."""
        return self.draw()

    def __reduce__(self) -> tuple:
        """A copy holds the masks, and not the model that draws them."""
        return Masks, (partial(dict, self.own), self.sizes)

    def __getitem__(self, camera: str) -> np.ndarray:
        if camera not in self._made:
            own, size = self.own[camera], self.sizes[camera]
            made = np.zeros((len(self.own), len(own), *size), np.float32)
            made[list(self.own).index(camera)] = enlarged(own, size)
            self._made[camera] = made.reshape(len(self.own) * len(own), *size)
        return self._made[camera]

    def __iter__(self) -> Iterator[str]:
        return iter(self.own)

    def __len__(self) -> int:
        return len(self.own)


def enlarged(masks: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """For an image that was shrunk before the policy saw it."""
    if masks.shape[1:] == size or not len(masks):
        return masks.reshape(len(masks), *size)
    return F.interpolate(torch.from_numpy(masks)[None], size, mode="nearest-exact")[0].numpy()

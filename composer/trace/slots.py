"""A decision's slots camera by camera, and the words that traces use for them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from composer.runtime.planner import Step
from perception.metrics import OWNS, Masks

NO_SLOT = -1


class CameraSlots(NamedTuple):
    numbers: range
    """The numbers of this camera's slots, which count on from those of the camera before."""
    masks: Masks
    """One for each of those, at the size at which the policy saw the image."""
    chosen: list[int]

    def mask(self, slot: int) -> np.ndarray:
        return self.masks[slot - self.numbers.start]

    def owners(self) -> np.ndarray:
        """For each pixel, the number of its slot, or `NO_SLOT`."""
        is_owned = self.masks.max(0, initial=0) > OWNS
        owners = np.full(is_owned.shape, NO_SLOT)
        if is_owned.any():
            owners[is_owned] = self.numbers.start + self.masks[:, is_owned].argmax(0)
        return owners


def by_camera(step: Step) -> dict[str, CameraSlots]:
    """The step's slots in each camera. A policy without slots has its first camera, if any."""
    cameras = {}
    for place, (camera, masks) in enumerate(step.camera_masks.own.items()):
        numbers = range(place * len(masks), (place + 1) * len(masks))
        cameras[camera] = CameraSlots(numbers, masks, [s for s in step.slots if s in numbers])
    return cameras


def label(step: Step, slot: int) -> str:
    """Such as "cup #3", or without a name "slot #3". Two slots may have the same name."""
    return f"{step.slot_names[slot] or 'slot'} #{slot}"


def choice_in_words(step: Step, cameras: Sequence[str]) -> str:
    """Such as "cup #3, slot #5 in front; no slot in wrist". Empty for a policy without slots."""
    if not step.slot_names:
        return ""
    each = len(step.slot_names) // len(cameras)
    return "; ".join(
        (", ".join(label(step, slot) for slot in step.slots if slot // each == place) or "no slot")
        + f" in {camera}" * (len(cameras) > 1)
        for place, camera in enumerate(cameras)
    )

"""An observation as tensors, with the history of those before it."""

from collections.abc import Mapping
from typing import NamedTuple

from jaxtyping import Bool, Float, UInt8
from torch import Tensor

from perception.pixels import Images
from perception.slots import Slots


class History(NamedTuple):
    """Newest first. An episode's start, or a shorter history, leaves the older ones unknown."""

    known: Bool[Tensor, "batch past"]
    ages: Float[Tensor, "#batch past"]
    """How many policy steps ago each was made."""
    state: Float[Tensor, "batch past state"]
    images: Mapping[str, UInt8[Tensor, "batch past height width 3"]]
    """Of the cameras that give dense features."""
    travel: Float[Tensor, "batch past slots 2"]
    """How far each slot's centre has moved since then."""

    def rates(
        self, changes: Float[Tensor, "batch past things width"]
    ) -> Float[Tensor, "batch things past*width"]:
        """Divides each change by the steps that it took. Unknown observations give zeros."""
        return (changes * (self.known / self.ages)[..., None, None]).transpose(1, 2).flatten(2)


class Observation(NamedTuple):
    """One moment as the policy has it. States and actions are in the dataset's own units."""

    images: Mapping[str, Images]
    state: Float[Tensor, "batch state"]
    """The robot's proprioception."""
    previous_action: Float[Tensor, "batch action"]
    slots: Slots
    """A policy that sees only dense features has zero slots."""
    velocity: Slots
    """Each slot's change over the last step."""
    history: History | None = None
    last_slots: Slots | None = None
    """In training with `router.endings`: the slots with which this demonstration ends."""

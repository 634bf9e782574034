"""The observations before the present one, which a policy hears of as changes."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from jaxtyping import Bool, Float, UInt8
from torch import Tensor


class History(NamedTuple):
    """Newest first. An episode's start, or a shorter history, leaves the older ones unknown."""

    known: Bool[Tensor, "batch past"]
    state: Float[Tensor, "batch past state"]
    images: Mapping[str, UInt8[Tensor, "batch past height width 3"]]
    """Of the cameras that reach the router whole."""
    travel: Float[Tensor, "batch past slots 2"] | None
    """How far each slot's centre has moved since then."""

    def rates(
        self, changes: Float[Tensor, "batch past things width"]
    ) -> Float[Tensor, "batch things past*width"]:
        """Changes since each past observation, for one step, and zero where that is unknown."""
        steps = torch.arange(1, self.known.shape[1] + 1, device=changes.device)
        return (changes * (self.known / steps)[..., None, None]).transpose(1, 2).flatten(2)

"""Measures each slot's position from the robot, whose place in the image its state gives."""

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from perception.extractors.base import State
from perception.slots import CENTRE, Slots, is_present

GAIN = 2
"""Enlarges the offsets, since what matters happens close to the robot."""
EXAMPLES = 4
"""The robot is sought among the objects of this many frames."""


class Egocentric(nn.Module):
    place: Float[Tensor, "state+1 2"]
    """The affine map from the state to the robot's position in the image."""

    def __init__(self, state_width: int) -> None:
        super().__init__()
        self.register_buffer("place", torch.zeros(state_width + 1, 2))

    def forward(self, slots: Slots, state: State) -> Slots:
        with torch.autocast(slots.device.type, enabled=False):
            robot = F.pad(state, (0, 1), value=1) @ self.place
        offset = GAIN * (slots[..., CENTRE] - robot[:, None]) * is_present(slots)[..., None]
        return torch.cat([offset, slots[..., CENTRE.stop :]], -1)

    def fit(self, slots: Slots, state: State) -> None:
        """The robot is the object whose position the state explains best."""
        inputs, present = F.pad(state, (0, 1), value=1), is_present(slots)
        looks, frames = slots[..., CENTRE.stop :], torch.arange(len(slots))

        def fitted(look: Tensor) -> tuple[float, Tensor]:
            unlike = (looks - look).norm(dim=-1).masked_fill(~present, torch.inf).min(1)
            clear = unlike.values <= unlike.values.median()
            centres = slots[frames, unlike.indices][clear, CENTRE]
            place = torch.linalg.pinv(inputs[clear]) @ centres
            missed = (inputs[clear] @ place - centres).square().sum()
            return float((missed + 1e-6) / (centres - centres.mean(0)).square().sum()), place

        some = slice(None, None, max(len(slots) // EXAMPLES, 1))
        if fits := [fitted(look) for look in looks[some][present[some]]]:
            self.place.copy_(min(fits, key=lambda fit: fit[0])[1])

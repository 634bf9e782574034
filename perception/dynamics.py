"""The world model's dynamics: a small recurrent network that predicts each slot's next value."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float
from torch import Tensor, nn

from perception.slots import CENTRE, Slots, is_present

Path = Float[Tensor, "batch steps slots width"]
"""Slots over several consecutive steps."""

STEP_SIZE = 0.05
"""Roughly the largest change of a slot's values between two frames. It scales all changes."""
DRIFT_GAIN = 0.2
"""Scales the free term of a predicted change, which favours the two structured terms."""
LEAST_SCALE = 0.02
"""The least predicted error, in `STEP_SIZE`. It bounds the likelihood of an object at rest."""
NEIGHBOUR_FALLOFF = 5
"""A neighbour's message fades by 1/e over the inverse of this distance. The image is 2 wide."""


class Forecast(NamedTuple):
    """A Laplace distribution over each future value of each slot."""

    mean: Path
    scale: Path


class Dynamics(nn.Module):
    def __init__(
        self, slot_width: int, state_width: int, action_width: int, neighbours: int, width: int = 64
    ) -> None:
        super().__init__()
        self.slot = nn.Linear(2 * slot_width, width)
        self.state = nn.Linear(state_width, width)
        self.action = nn.Linear(action_width, width)
        self.interaction = Interaction(width, neighbours) if neighbours else None
        self.cell = nn.GRUCell(width, width)
        self.change = nn.Linear(width, 4 * slot_width)
        self.carried = nn.Linear(action_width, slot_width)
        nn.init.zeros_(self.change.weight)
        nn.init.zeros_(self.change.bias)

    def forward(
        self,
        slots: Slots,
        velocity: Slots,
        state: Float[Tensor, "batch state"],
        actions: Float[Tensor, "batch steps action"],
        noise: Path | None = None,
        truth: tuple[Path, Bool[Tensor, "batch steps slots"]] | None = None,
    ) -> Forecast:
        """Predicts the slots after each action, given the robot's state before the first.

        Each step continues from its mean, or with `noise` from a sample. For scheduled sampling,
        `truth` holds the observed slots and a mask of where to continue from those instead.
        """
        present, robot = is_present(slots)[..., None], self.state(state)[:, None]
        memory, means, scales = None, [], []
        for step, action in enumerate(actions.unbind(1)):
            scaled_velocity = (velocity / STEP_SIZE).clamp(-2, 2)
            inputs = F.silu(
                self.slot(torch.cat([slots, (4 * scaled_velocity).tanh()], -1))
                + robot
                + self.action(action)[:, None]
            )
            if self.interaction is not None:
                inputs = inputs + self.interaction(inputs, slots[..., CENTRE], present[..., 0])
            memory = self.cell(inputs.flatten(0, 1), memory)
            outputs = self.change(memory).float().unflatten(0, slots.shape[:2])
            drift, coasting, carried, log_scale = outputs.chunk(4, -1)
            # Most objects that move either keep their velocity or are carried by the robot.
            change = (
                DRIFT_GAIN * drift
                + coasting * scaled_velocity
                + carried * self.carried(action)[:, None]
            )
            means.append((slots + STEP_SIZE * change) * present)
            scales.append(STEP_SIZE * (LEAST_SCALE + log_scale.clamp(max=3).exp()))
            following = (
                means[-1] if noise is None else means[-1] + scales[-1] * noise[:, step] * present
            )
            if truth is not None:
                following = torch.where(truth[1][:, step, :, None], truth[0][:, step], following)
            slots, velocity = following, following - slots
        return Forecast(torch.stack(means, 1), torch.stack(scales, 1))


class Interaction(nn.Module):
    """Passes messages to each slot from its nearest neighbours.

    Attention over all slots would blur them together.
    """

    def __init__(self, width: int, neighbours: int) -> None:
        super().__init__()
        self.neighbours = neighbours
        self.message = nn.Sequential(
            nn.Linear(2 * width + 2, width), nn.SiLU(), nn.Linear(width, width)
        )

    def forward(
        self,
        hidden: Float[Tensor, "batch slots hidden"],
        centre: Float[Tensor, "batch slots 2"],
        present: Bool[Tensor, "batch slots"],
    ) -> Float[Tensor, "batch slots hidden"]:
        batch, count = present.shape
        itself = torch.eye(count, dtype=torch.bool, device=present.device)
        distance = torch.cdist(centre.detach(), centre.detach()).masked_fill(
            itself | ~present[:, None], 1e3
        )
        distance, near = distance.topk(min(self.neighbours, count), largest=False)
        row = torch.arange(batch, device=near.device)[:, None, None]
        others, offset = hidden[row, near], centre[row, near] - centre[:, :, None]
        messages = self.message(
            torch.cat(
                [hidden[:, :, None].expand_as(others), others, NEIGHBOUR_FALLOFF * offset], -1
            )
        )
        return (messages * (-NEIGHBOUR_FALLOFF * distance[..., None]).exp()).sum(2)

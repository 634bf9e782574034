"""Moves each slot forward by one step, on its own: s' = Dyn(s, a, z)."""

from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor, nn

from perception.slots import Slots, is_present

Memory = Float[Tensor, "batch slots memory"]

STEP_SIZE = 0.05
"""About the most that a slot's numbers change between frames."""


class Forecast(NamedTuple):
    mean: Slots
    scale: Slots
    memory: Memory

    def sample(self, noise: Slots) -> Slots:
        return self.mean + self.scale * noise


class Dynamics(nn.Module):
    def __init__(self, slot_width: int, control_width: int, width: int = 64) -> None:
        super().__init__()
        self.width = width
        self.slot = nn.Linear(2 * slot_width, width)
        self.control = nn.Linear(control_width, width)
        self.cell = nn.GRUCell(width, width)
        self.change = nn.Linear(width, 2 * slot_width)
        nn.init.zeros_(self.change.weight)
        nn.init.zeros_(self.change.bias)

    def forward(
        self,
        slots: Slots,
        previous: Slots,
        control: Float[Tensor, "batch control"],
        memory: Memory | None = None,
    ) -> Forecast:
        """`control` is the robot's own state and action; `previous` gives each slot's velocity."""
        present = is_present(slots)[..., None]
        velocity = ((slots - previous) / STEP_SIZE).clamp(-2, 2) * is_present(previous)[..., None]
        inputs = self.slot(torch.cat([slots, velocity], -1)) + self.control(control)[:, None]
        inputs = nn.functional.silu(inputs).flatten(0, 1)
        hidden = self.cell(inputs, None if memory is None else memory.flatten(0, 1))
        memory = hidden.unflatten(0, slots.shape[:2]) * present
        change, log_scale = self.change(memory).chunk(2, dim=-1)
        scale = STEP_SIZE * (0.02 + log_scale.clamp(max=3).exp())
        return Forecast(slots + STEP_SIZE * change * present, scale * present, memory)

"""Turns what was seen into tokens that relate it to the robot."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from skills.layers import Tokens


class TokenProjector(nn.Module):
    def __init__(self, seen_width: int, state_width: int, width: int) -> None:
        super().__init__()
        self.first = nn.Linear(seen_width + state_width, 2 * width)
        self.rest = nn.Sequential(
            nn.SiLU(), nn.Linear(2 * width, 2 * width), nn.SiLU(), nn.Linear(2 * width, width)
        )

    def forward(
        self, seen: Float[Tensor, "batch things seen"], state: Float[Tensor, "batch state"]
    ) -> Tokens:
        state = state[:, None].expand(-1, seen.shape[1], -1)
        # Millimetres are small differences between large numbers, which bf16 would round away.
        with torch.autocast(seen.device.type, enabled=False):
            hidden = self.first(3 * torch.cat([seen.float(), state], -1))
        return self.rest(hidden)

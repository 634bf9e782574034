"""The token projector: an MLP from a slot or dense features, with proprioception, to a token."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from skills.layers import Tokens

INPUT_GAIN = 3
"""Enlarges the inputs, so that the first layer resolves small offsets early in training."""


class TokenProjector(nn.Module):
    def __init__(self, feature_width: int, state_width: int, width: int, dropout: float) -> None:
        super().__init__()
        self.first = nn.Linear(feature_width + state_width, 2 * width)
        activation = nn.Sequential(nn.SiLU(), nn.Dropout(dropout))
        self.rest = nn.Sequential(
            activation, nn.Linear(2 * width, 2 * width), activation, nn.Linear(2 * width, width)
        )

    def forward(
        self, features: Float[Tensor, "batch tokens features"], state: Float[Tensor, "batch state"]
    ) -> Tokens:
        state = state[:, None].expand(-1, features.shape[1], -1)
        # Millimetres are small differences between large numbers, which bf16 would round away.
        with torch.autocast(features.device.type, enabled=False):
            hidden = self.first(INPUT_GAIN * torch.cat([features.float(), state], -1))
        return self.rest(hidden)

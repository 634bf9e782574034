"""The critic predicts the discounted reward that is still to come, from what the head is given."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from skills.condition import Condition, Widths
from skills.layers import mlp

WIDTH = 128


class Critic(nn.Module):
    scale: Tensor
    """The usual size of a return, so that the unit of the rewards does not matter."""

    def __init__(self, widths: Widths) -> None:
        super().__init__()
        self.first = nn.Linear(widths.tokens * widths.context + widths.state, WIDTH)
        self.rest = nn.Sequential(nn.SiLU(), *mlp(WIDTH, WIDTH, 1))
        # An untrained critic must not disturb the trained router under it.
        for weight in self.rest[-1].parameters():
            nn.init.zeros_(weight)
        self.register_buffer("scale", torch.zeros(()))

    def forward(self, condition: Condition) -> Float[Tensor, " batch"]:
        return self.scale * self.rest(self.first(condition.flat))[:, 0].float()

    def loss(self, condition: Condition, returns: Float[Tensor, " batch"]) -> Tensor:
        return ((self(condition) - returns) / self.scale.clamp(min=1e-6)).square().mean()

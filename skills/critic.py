"""Critics predict the discounted reward that is still to come."""

import torch
from jaxtyping import Bool, Float
from torch import Tensor, nn

from skills.condition import Condition, Widths
from skills.layers import mlp

WIDTH, SET_WIDTH = 128, 48
OUTPUT_GAIN = 4
"""Lets the critic keep up at a learning rate that suits a trained policy."""
INPUT_GAIN = 2
"""Contact is a sharp function of positions, which a network finds sooner if they are enlarged."""


class Critic(nn.Module):
    """The value of a decision, from what the head is given.

    No gradient goes back from it: that would shift a trained policy more than rewards do.
    """

    scale: Tensor
    """The usual size of a return, so that the unit of the rewards does not matter."""

    def __init__(self, widths: Widths) -> None:
        super().__init__()
        self.first = nn.Linear(widths.tokens * widths.context + widths.state, WIDTH)
        self.rest = nn.Sequential(nn.SiLU(), *mlp(WIDTH, WIDTH, 1))
        for weight in self.rest[-1].parameters():
            nn.init.zeros_(weight)
        self.register_buffer("scale", torch.zeros(()))

    def forward(self, condition: Condition) -> Float[Tensor, " batch"]:
        return (
            OUTPUT_GAIN * self.scale * self.rest(self.first(condition.flat.detach()))[:, 0].float()
        )

    def loss(self, condition: Condition, returns: Float[Tensor, " batch"]) -> Tensor:
        return ((self(condition) - returns) / self.scale.clamp(min=1e-6)).square().mean()


class ActionCritic(nn.Module):
    """The value of each of several actions (Q), from a set of things such as all the slots."""

    def __init__(self, thing_width: int, context_width: int, action_width: int) -> None:
        super().__init__()
        self.thing = nn.Linear(thing_width, SET_WIDTH)
        self.context = nn.Linear(context_width, SET_WIDTH)
        self.action = nn.Linear(action_width, SET_WIDTH)
        self.each = nn.Linear(SET_WIDTH, SET_WIDTH)
        self.value = nn.Sequential(nn.SiLU(), *mlp(SET_WIDTH, SET_WIDTH, 1))

    def forward(
        self,
        things: Float[Tensor, "batch things width"],
        present: Bool[Tensor, "batch things"],
        context: Float[Tensor, "batch context"],
        actions: Float[Tensor, "batch candidates action"],
    ) -> Float[Tensor, "batch candidates"]:
        with torch.autocast(things.device.type, enabled=False):
            seen = self.thing(INPUT_GAIN * things) + self.context(context)[:, None]
            # All that is absent speaks with one voice, which learns to say nothing.
            seen = seen.where(present[..., None], -9)
            pairs = seen[:, None] + self.action(INPUT_GAIN * actions)[:, :, None]
            # The maximum lets one thing speak alone, where a sum would drown it in the others.
            return self.value(self.each(pairs.relu_()).amax(2))[..., 0]

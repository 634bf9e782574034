"""The condition: all that an action head is given besides noise."""

from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from skills.layers import Tokens

Actions = Float[Tensor, "batch horizon action"]

SKILL_WIDTH = 32
"""The width of a skill's embedding."""


class Widths(NamedTuple):
    """The sizes that a head is built for. They come from the data and the router."""

    action: int
    state: int
    """The width of the proprioception, with its history."""
    tokens: int
    context: int
    """The width of each token."""


class Condition(NamedTuple):
    tokens: Tokens
    """The router's output tokens, for the instruction and the selected slots or dense features."""
    state: Float[Tensor, "batch state"]
    """Proprioception: the robot's normalised state, then how it has changed over the history."""
    skills: Float[Tensor, "skills embedding"]
    gate: Float[Tensor, "batch skills"]
    """A one-hot row that picks the skill to use."""

    @property
    def skill(self) -> Float[Tensor, "batch embedding"]:
        """The chosen skill's embedding."""
        return self.gate @ self.skills

    @property
    def flat(self) -> Float[Tensor, "batch tokens*width+state"]:
        """The tokens and the proprioception as one vector."""
        return torch.cat([self.tokens.flatten(1).float(), self.state], -1)

    def rows(self, index: slice) -> "Condition":
        return Condition(self.tokens[index], self.state[index], self.skills, self.gate[index])

    def repeated(self, count: int) -> "Condition":
        """Repeats one observation's condition, for `count` draws of noise."""
        tokens, state, gate = (
            x.expand(count, *x.shape[1:]) for x in (self.tokens, self.state, self.gate)
        )
        return Condition(tokens, state, self.skills, gate)

"""Everything that a head is told."""

from typing import NamedTuple

from jaxtyping import Float
from torch import Tensor

from skills.layers import Tokens


class Condition(NamedTuple):
    tokens: Tokens
    """The instruction and the chosen slots, joined by the router."""
    state: Float[Tensor, "batch state"]
    skills: Float[Tensor, "skills embedding"]
    gate: Float[Tensor, "batch skills"]
    """One-hot: the skill to use."""

    def repeated(self, count: int) -> "Condition":
        """One observation's condition, for `count` draws of noise."""
        tokens, state, gate = (
            x.expand(count, *x.shape[1:]) for x in (self.tokens, self.state, self.gate)
        )
        return Condition(tokens, state, self.skills, gate)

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

"""The contract of a trunk."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from jaxtyping import Float
from torch import Tensor, nn

from skills.condition import Actions, Condition

Level = Float[Tensor, "batch #horizon"]
"""From 0 to 1. It is given once for the chunk, or to the transformer for each action."""
Network = Callable[[Actions, Level], Actions]

LEVEL_WIDTH = 16


class Trunk(nn.Module, ABC):
    @abstractmethod
    def given(self, condition: Condition) -> Network:
        """Does all that depends on the condition alone, once for any number of denoising steps."""

    def forward(self, actions: Actions, level: Level, condition: Condition) -> Actions:
        return self.given(condition)(actions, level)


def given(trunk: Callable[[Actions, Level, Condition], Actions], condition: Condition) -> Network:
    """A head also takes any plain function for its trunk."""
    if isinstance(trunk, Trunk):
        return trunk.given(condition)
    return lambda actions, level: trunk(actions, level, condition)

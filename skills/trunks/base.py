"""The interface of a trunk."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from jaxtyping import Float
from torch import Tensor, nn

from skills.condition import Actions, Condition

Level = Float[Tensor, "batch #horizon"]
"""The noise level, from 0 to 1. The transformer also takes a separate level for each action."""
Network = Callable[[Actions, Level], Actions]

LEVEL_WIDTH = 16


class Trunk(nn.Module, ABC):
    @abstractmethod
    def given(self, condition: Condition) -> Network:
        """Binds the condition. What depends on it alone is computed once for all denoising
        steps."""

    def forward(self, actions: Actions, level: Level, condition: Condition) -> Actions:
        return self.given(condition)(actions, level)

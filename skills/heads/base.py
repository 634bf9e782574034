"""The contract of a head. Normalizer and the execution of chunks happen outside it."""

from abc import ABC, abstractmethod

from jaxtyping import Bool
from torch import Tensor, nn

from skills.condition import Actions, Condition

Valid = Bool[Tensor, "batch horizon"]
"""False past the end of an episode."""

LOSS_SCALE = 0.2
"""For L1 and for a flow's velocity, whose gradients stay large however good the fit. Unscaled, they
drown the losses that teach the selector and the router, under weights that suit diffusion."""


class ActionHead(nn.Module, ABC):
    @abstractmethod
    def loss(self, condition: Condition, actions: Actions, valid: Valid) -> dict[str, Tensor]:
        """Named losses. `action` is the one to train on; any other is only logged."""

    @abstractmethod
    def sample(self, condition: Condition, noise: Actions) -> Actions: ...


def masked_mean(errors: Actions, valid: Valid) -> Tensor:
    return (errors.mean(-1) * valid).sum() / valid.sum().clamp(min=1)

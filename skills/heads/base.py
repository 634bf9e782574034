"""The interface of an action head. Normalising actions and executing chunks happen outside it."""

from abc import ABC, abstractmethod
from typing import Literal

from jaxtyping import Bool
from torch import Tensor, nn

from skills.condition import Actions, Condition

Valid = Bool[Tensor, "batch horizon"]
"""False past the end of an episode."""

Error = Literal["squared", "absolute"]

LOSS_SCALE = 0.2
"""Scales L1 and flow losses, whose gradients stay large however good the fit. Unscaled, they would
drown the selector's and the router's losses, whose weights are tuned for diffusion."""


class ActionHead(nn.Module, ABC):
    @abstractmethod
    def loss(self, condition: Condition, actions: Actions, valid: Valid) -> dict[str, Tensor]:
        """Named losses. `action` is the one to train on; any other is only logged."""

    @abstractmethod
    def sample(self, condition: Condition, noise: Actions) -> Actions:
        """Returns one chunk for each chunk of standard normal `noise`."""


def masked_mean(errors: Actions, valid: Valid) -> Tensor:
    """The mean error over the valid steps alone."""
    return (errors.mean(-1) * valid).sum() / valid.sum().clamp(min=1)


def penalties(misses: Actions, error: Error) -> Actions:
    """Squared errors teach the mean of the demonstrated actions, and absolute ones the median."""
    return misses.square() if error == "squared" else LOSS_SCALE * misses.abs()

"""The interface of a head that supports real-time chunking (RTC), which `rtc.py` implements."""

import math
from abc import abstractmethod
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from skills.condition import Actions, Condition
from skills.heads.base import ActionHead


class Join(NamedTuple):
    """The prefix that a new chunk has to continue."""

    running: Float[Tensor, "1 left action"]
    """The rest of the running chunk, from the new chunk's first step on."""
    committed: int
    """How many of those actions will be executed before the new chunk is ready."""

    def weights(self, horizon: int) -> Float[Tensor, "horizon 1"]:
        """RTC's soft mask: 1 for committed actions, then decaying to 0 at the prefix's end."""
        left, steps = self.running.shape[1], torch.arange(horizon, device=self.running.device)
        share = ((left - steps) / (left - self.committed + 1)).clamp(0, 1)
        return (share * share.expm1() / (math.e - 1))[:, None]


class JoiningHead(ActionHead):
    @abstractmethod
    def sample(self, condition: Condition, noise: Actions, join: Join | None = None) -> Actions: ...

"""Real-time chunking (Black et al., 2025): a new chunk is drawn so that it goes on from the old.

Each denoising step is guided towards the running chunk: fully for the actions that will have been
executed before the new one is ready, and less and less for the rest. It needs no training.
"""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from skills.condition import Condition
from skills.heads.base import ActionHead, Actions

MOST_GUIDANCE = 5.0
"""The paper's limit, without which few steps overshoot."""


class Join(NamedTuple):
    running: Float[Tensor, "1 left action"]
    """What is left of the running chunk, from the new one's first step on."""
    committed: int
    """How many of those actions will be executed in any case."""

    def weights(self, horizon: int) -> Float[Tensor, "horizon 1"]:
        left, steps = self.running.shape[1], torch.arange(horizon, device=self.running.device)
        share = ((left - steps) / (left - self.committed + 1)).clamp(0, 1)
        return (share * share.expm1() / (math.e - 1))[:, None]


class JoiningHead(ActionHead):
    @abstractmethod
    def sample(self, condition: Condition, noise: Actions, join: Join | None = None) -> Actions: ...


def joined(
    denoise: Callable[[Actions], Actions],
    noisy: Actions,
    signal: float,
    noise: float,
    join: Join | None,
) -> Actions:
    """The clean chunk behind `noisy`, which is `signal` parts chunk and `noise` parts noise."""
    if join is None:
        return denoise(noisy)
    with torch.enable_grad():
        clean = denoise(noisy := noisy.detach().requires_grad_())
    horizon = clean.shape[1]
    target = F.pad(join.running, (0, 0, 0, horizon - join.running.shape[1]))
    (pull,) = torch.autograd.grad(clean, noisy, join.weights(horizon) * (target - clean.detach()))
    # The paper's weight is for a flow, whose two parts add up to 1.
    time = max(signal / (signal + noise), 1e-6)
    strength = min(MOST_GUIDANCE, (time**2 + (1 - time) ** 2) / (time * (1 - time)))
    guided = clean.detach() + strength * noise * pull
    # Near pure noise a trunk ignores its input, so that no gradient can steer the first steps.
    return torch.cat(
        [target[:, : join.committed].expand(len(guided), -1, -1), guided[:, join.committed :]], 1
    )

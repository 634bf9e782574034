"""A flow that can be sampled in one step (Frans et al.'s shortcut models).

The trunk is also conditioned on the stride, or step size, and learns that one stride equals two of
half the length. One plain Euler step would land on the average of all modes.
"""

import torch
from jaxtyping import Float
from torch import Tensor

from skills.condition import Actions, Condition
from skills.heads.base import LOSS_SCALE, Valid, masked_mean
from skills.heads.flow import FlowHead
from skills.heads.joining import Join

STRIDES = tuple(0.5**halvings for halvings in range(3))
"""The strides that are trained. Any other is given as 0, which is the flow's own velocity."""
CONSISTENCY_SHARE = 0.25
"""The share of each batch that also gets the self-consistency loss."""
STRIDE_GAIN = 3
"""Brings the stride to about the scale of the normalised state, which it is appended to."""


class ShortcutHead(FlowHead):
    """A flow head whose trunk takes the stride as one more column of proprioception."""

    def loss(self, condition: Condition, actions: Actions, valid: Valid) -> dict[str, Tensor]:
        flow = super().loss(_with_stride(condition, actions.new_zeros(1, 1)), actions, valid)[
            "action"
        ]
        some = slice(max(1, round(CONSISTENCY_SHARE * len(actions))))
        strides = LOSS_SCALE * self._stride_loss(condition.rows(some), actions[some], valid[some])
        return {"action": flow + CONSISTENCY_SHARE * strides, "flow": flow, "strides": strides}

    def sample(self, condition: Condition, noise: Actions, join: Join | None = None) -> Actions:
        stride = 1 / self.steps if 1 / self.steps in STRIDES else 0
        return super().sample(_with_stride(condition, noise.new_full((1, 1), stride)), noise, join)

    def _stride_loss(self, condition: Condition, actions: Actions, valid: Valid) -> Tensor:
        stride = 0.5 ** torch.randint(len(STRIDES), (len(actions), 1), device=actions.device)
        time = (torch.rand_like(stride) / stride).floor() * stride
        start, half = torch.randn_like(actions).lerp(actions, time[..., None]), stride / 2
        guess = self.velocity(start, time, _with_stride(condition, stride))
        with torch.no_grad():
            halved = _with_stride(condition, half * (half >= min(STRIDES)))
            first = self.velocity(start, time, halved)
            second = self.velocity(start + half[..., None] * first, time + half, halved)
        return masked_mean((guess - (first + second) / 2).square(), valid)


def _with_stride(condition: Condition, stride: Float[Tensor, "#batch 1"]) -> Condition:
    column = STRIDE_GAIN * stride.expand(len(condition.state), 1)
    return condition._replace(state=torch.cat([condition.state, column], -1))

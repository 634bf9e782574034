"""The transformer's feed-forward layers alone, on the whole chunk as one token.

For short chunks of few columns, attention has little to add and costs most of the time.
"""

from collections.abc import Callable

import torch
from jaxtyping import Float
from torch import Tensor, nn

from skills.condition import Condition, Widths
from skills.heads.base import Actions
from skills.layers import normalise, sinusoid
from skills.trunks import LEVEL_WIDTH


class Mlp(nn.Module):
    def __init__(
        self,
        widths: Widths,
        feed_forward: Callable[[], nn.Module],
        *,
        horizon: int,
        width: int,
        blocks: int,
        dropout: float,
    ) -> None:
        super().__init__()
        self.actions = nn.Linear(horizon * widths.action + LEVEL_WIDTH, width)
        self.context = nn.Linear(widths.tokens * widths.context + widths.state, width)
        self.blocks = nn.ModuleList(feed_forward() for _ in range(blocks))
        self.dropout = nn.Dropout(dropout)
        self.out = nn.Linear(width, horizon * widths.action)

    def forward(
        self, actions: Actions, level: Float[Tensor, "batch 1"], condition: Condition
    ) -> Actions:
        noisy = torch.cat([actions.flatten(1), sinusoid(level, LEVEL_WIDTH).squeeze(1)], -1)
        token = (self.actions(noisy) + self.context(condition.flat))[:, None]
        for block in self.blocks:
            token = token + self.dropout(block(normalise(token), condition))
        return self.out(token).float().view_as(actions)

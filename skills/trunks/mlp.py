"""A residual MLP trunk: the transformer's feed-forward layers, on the whole chunk as one token.

For short chunks with few columns, attention adds little and takes most of the time.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from skills.condition import Actions, Condition, Widths
from skills.layers import normalise, sinusoid
from skills.trunks.base import LEVEL_WIDTH, Level, Network, Trunk


class Mlp(Trunk):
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

    def given(self, condition: Condition) -> Network:
        blocks: Any = self.blocks
        context, skills = self.context(condition.flat), [block.read(condition) for block in blocks]

        def network(actions: Actions, level: Level) -> Actions:
            noisy = torch.cat([actions.flatten(1), sinusoid(level, LEVEL_WIDTH).squeeze(1)], -1)
            token = (self.actions(noisy) + context)[:, None]
            for block, skill in zip(blocks, skills, strict=True):
                token = token + self.dropout(block(normalise(token), skill))
            return self.out(token).float().view_as(actions)

        return network

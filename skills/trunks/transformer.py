"""The diffusion transformer."""

from collections.abc import Callable

import torch
from jaxtyping import Bool, Float
from torch import Tensor, nn

from skills.condition import Condition, Widths
from skills.heads.base import Actions
from skills.layers import Attention, Tokens, learned_tokens, mlp, normalise, sinusoid
from skills.trunks import LEVEL_WIDTH


class Block(nn.Module):
    def __init__(self, width: int, feed_forward: Callable[[], nn.Module], dropout: float) -> None:
        super().__init__()
        self.self_attention = Attention(width)
        self.cross_attention = Attention(width)
        self.feed_forward = feed_forward()
        self.dropout = nn.Dropout(dropout)

    def forward(
        self,
        tokens: Tokens,
        context: Tokens,
        scale: Tokens,
        shift: Tokens,
        visible: Bool[Tensor, "1 horizon horizon"] | None,
        condition: Condition,
    ) -> Tokens:
        def modulated(tokens: Tokens) -> Tokens:
            return torch.addcmul(shift, normalise(tokens), scale)

        normal = modulated(tokens)
        tokens = tokens + self.self_attention(normal, normal, visible)
        tokens = tokens + self.cross_attention(normalise(tokens), context)
        return tokens + self.dropout(self.feed_forward(modulated(tokens), condition))


class Transformer(nn.Module):
    """Noise level and state enter by one shared AdaLN, words and vision by cross-attention."""

    visible: Tensor | None

    def __init__(
        self,
        widths: Widths,
        feed_forward: Callable[[], nn.Module],
        *,
        horizon: int,
        width: int,
        blocks: int,
        dropout: float,
        causal: bool,
    ) -> None:
        super().__init__()
        self.actions = nn.Linear(widths.action, width)
        self.positions = learned_tokens(horizon, width)
        self.modulation = mlp(LEVEL_WIDTH + widths.state, width, 2 * width)
        self.context = nn.Sequential(nn.Linear(widths.context, width), nn.RMSNorm(width))
        self.blocks = nn.ModuleList(Block(width, feed_forward, dropout) for _ in range(blocks))
        self.out = nn.Linear(width, widths.action)
        earlier = torch.ones(1, horizon, horizon, dtype=torch.bool).tril()
        self.register_buffer("visible", earlier if causal else None, persistent=False)

    def forward(
        self, actions: Actions, level: Float[Tensor, "batch #horizon"], condition: Condition
    ) -> Actions:
        state = condition.state[:, None].expand(-1, level.shape[1], -1)
        told = torch.cat([sinusoid(level, LEVEL_WIDTH), state], -1)
        scale, shift = self.modulation(told).chunk(2, -1)
        context = self.context[0](condition.tokens)
        context = self.context[1](context.float()).to(context.dtype)
        tokens = self.actions(actions)
        tokens = tokens + self.positions.to(tokens.dtype)
        for block in self.blocks:
            tokens = block(tokens, context, 1 + scale, shift, self.visible, condition)
        return self.out(normalise(tokens)).float()

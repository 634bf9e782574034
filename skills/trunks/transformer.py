"""The diffusion transformer."""

from collections.abc import Callable
from typing import Any

import torch
from jaxtyping import Bool
from torch import Tensor, nn

from skills.condition import Actions, Condition, Widths
from skills.layers import Attention, Source, Tokens, learned_tokens, mlp, normalise, sinusoid
from skills.lora_ffn import SkillInputs
from skills.trunks.base import LEVEL_WIDTH, Level, Network, Trunk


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
        context: Source,
        skill: SkillInputs,
        scale: Tokens,
        shift: Tokens,
        visible: Bool[Tensor, "1 horizon horizon"] | None,
    ) -> Tokens:
        def modulated(tokens: Tokens) -> Tokens:
            return torch.addcmul(shift, normalise(tokens), scale)

        normal = modulated(tokens)
        tokens = tokens + self.self_attention(normal, self.self_attention.read(normal), visible)
        tokens = tokens + self.cross_attention(normalise(tokens), context)
        return tokens + self.dropout(self.feed_forward(modulated(tokens), skill))


class Transformer(Trunk):
    """Noise level and proprioception enter by one shared AdaLN, the tokens by cross-attention."""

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

    def given(self, condition: Condition) -> Network:
        context = self.context[0](condition.tokens)
        context = self.context[1](context.float()).to(context.dtype)
        blocks: Any = self.blocks
        read = [(b.cross_attention.read(context), b.feed_forward.read(condition)) for b in blocks]

        def network(actions: Actions, level: Level) -> Actions:
            state = condition.state[:, None].expand(-1, level.shape[1], -1)
            conditioning = torch.cat([sinusoid(level, LEVEL_WIDTH), state], -1)
            scale, shift = self.modulation(conditioning).chunk(2, -1)
            tokens = self.actions(actions)
            tokens = tokens + self.positions.to(tokens.dtype)
            for block, (source, skill) in zip(blocks, read, strict=True):
                tokens = block(tokens, source, skill, 1 + scale, shift, self.visible)
            return self.out(normalise(tokens)).float()

        return network

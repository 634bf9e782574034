"""Transformer parts that the router and the heads share."""

import math

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float
from torch import Tensor, nn

Tokens = Float[Tensor, "batch tokens width"]

HEAD_WIDTH = 32


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.SiLU(), nn.Linear(hidden, outputs))


def learned_tokens(*shape: int) -> nn.Parameter:
    return nn.Parameter(0.3 * torch.randn(shape))


def normalise(tokens: Tokens) -> Tokens:
    return F.layer_norm(tokens, tokens.shape[-1:])


def sinusoid(level: Float[Tensor, "..."], width: int) -> Float[Tensor, "... width"]:
    """Embeds numbers from 0 to 1, in fp32 since bf16 would merge neighbouring levels."""
    frequencies = torch.logspace(0, 2, width // 2, device=level.device)
    angles = level.float()[..., None] * frequencies * (math.pi / 2)
    return torch.cat([angles.sin(), angles.cos()], -1)


class Attention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.query = nn.Linear(width, width)
        self.key_value = nn.Linear(width, 2 * width, bias=False)
        self.out = nn.Linear(width, width)

    def forward(
        self,
        tokens: Tokens,
        source: Tokens,
        visible: Bool[Tensor, "#batch #tokens source"] | None = None,
    ) -> Tokens:
        query = self.query(tokens).unflatten(-1, (-1, HEAD_WIDTH)).transpose(1, 2)
        key, value = self.key_value(source).unflatten(-1, (2, -1, HEAD_WIDTH)).unbind(2)
        # For a handful of tokens, plain products are twice as fast as the fused kernel.
        logits = query @ key.permute(0, 2, 3, 1) / HEAD_WIDTH**0.5
        if visible is not None:
            logits = logits.masked_fill(~visible[:, None], -torch.inf)
        mixed = logits.softmax(-1) @ value.transpose(1, 2)
        return self.out(mixed.transpose(1, 2).flatten(2))


class EncoderLayer(nn.Module):
    def __init__(self, width: int, expansion: float = 2) -> None:
        super().__init__()
        self.attention = Attention(width)
        self.feed_forward = mlp(width, round(expansion * width), width)

    def forward(
        self, tokens: Tokens, visible: Bool[Tensor, "batch 1 tokens"] | None = None
    ) -> Tokens:
        normal = normalise(tokens)
        tokens = tokens + self.attention(normal, normal, visible)
        return tokens + self.feed_forward(normalise(tokens))

"""Transformer parts that the router and the heads share."""

import math

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float
from torch import Tensor, nn

Tokens = Float[Tensor, "batch tokens width"]
Source = tuple[Float[Tensor, "batch heads key source"], Float[Tensor, "batch heads source value"]]
"""What is attended to, as keys and values."""

HEAD_WIDTH = 32
MANY_TOKENS = 48
"""For fewer tokens, plain matrix products on a CPU are twice as fast as the fused kernel."""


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

    def read(self, source: Tokens) -> Source:
        """Projects the source to keys and values, which can then serve several calls."""
        key, value = self.key_value(source).unflatten(-1, (2, -1, HEAD_WIDTH)).unbind(2)
        return key.permute(0, 2, 3, 1), value.transpose(1, 2)

    def forward(
        self,
        tokens: Tokens,
        source: Source,
        visible: Bool[Tensor, "#batch #tokens source"] | None = None,
    ) -> Tokens:
        query = self.query(tokens).unflatten(-1, (-1, HEAD_WIDTH)).transpose(1, 2)
        (key, value), mask = source, None if visible is None else visible[:, None]
        if value.is_cpu and value.shape[2] < MANY_TOKENS:
            logits = query @ key / HEAD_WIDTH**0.5
            logits = logits if mask is None else logits.masked_fill(~mask, -torch.inf)
            mixed = logits.softmax(-1) @ value
        else:
            mixed = F.scaled_dot_product_attention(query, key.mT, value, mask)
        return self.out(mixed.transpose(1, 2).flatten(2))


class EncoderLayer(nn.Module):
    def __init__(self, width: int, expansion: float = 2) -> None:
        super().__init__()
        self.attention = Attention(width)
        self.feed_forward = mlp(width, round(expansion * width), width)

    def forward(
        self,
        tokens: Tokens,
        visible: Bool[Tensor, "batch 1 tokens"] | None = None,
        wanted: int | None = None,
    ) -> Tokens:
        """Returns the first `wanted` tokens. The outputs of those not `visible` are arbitrary."""
        normal = normalise(tokens)
        attended = self.attention(normal[:, :wanted], self.attention.read(normal), visible)
        tokens = tokens[:, :wanted] + attended
        if visible is None or not tokens.is_cpu or tokens.shape[1] < MANY_TOKENS:
            return tokens + self.feed_forward(normalise(tokens))
        # Long chunks often run far past their episode's end. A GPU would wait to count the rest.
        real = visible[:, 0].flatten().nonzero()[:, 0]
        rows = tokens.flatten(0, 1)
        change = self.feed_forward(normalise(rows.index_select(0, real)))
        return rows.index_add(0, real, change.to(rows.dtype)).view_as(tokens)

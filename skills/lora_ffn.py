"""The feed-forward layer, and the ways in which the skill can enter it."""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import nn

from skills.condition import SKILL_WIDTH, Condition
from skills.layers import Tokens, mlp

Conditioning = Literal["lora", "film", "add", "concat", "none"]


class LoraFeedForward(nn.Module):
    """`FFN(x) + W2(z) SwishGLU(W1(z) x)`, where z is the chosen skill's embedding."""

    def __init__(self, width: int, hidden: int, skill_width: int, rank: int) -> None:
        super().__init__()
        self.rank = rank
        self.shared = mlp(width, hidden, width)
        self.generate = mlp(skill_width, 16, 3 * rank * width)

    def forward(self, tokens: Tokens, condition: Condition) -> Tokens:
        # The choice is hard, so one adapter for each skill serves the whole batch.
        count, width = len(condition.skills), tokens.shape[-1]
        adapters = self.generate(condition.skills).view(count, -1, width)
        down, up = (part.flatten(0, 1) for part in adapters.split(2 * self.rank, dim=1))
        switch, value = F.linear(tokens, down / width**0.5).unflatten(-1, (count, -1)).chunk(2, -1)
        hidden = F.silu(switch) * value * condition.gate[:, None, :, None].to(value.dtype)
        return self.shared(tokens) + hidden.flatten(2) @ (up / self.rank**0.5)


class SimpleFeedForward(nn.Module):
    """The baselines: z scales and shifts x, is added to it, is joined to it, or is left out."""

    def __init__(self, width: int, hidden: int, skill_width: int, how: Conditioning) -> None:
        super().__init__()
        self.how = how
        self.shared = mlp(width + skill_width * (how == "concat"), hidden, width)
        if how in ("film", "add"):
            self.project = nn.Linear(skill_width, width * (2 if how == "film" else 1))

    def forward(self, tokens: Tokens, condition: Condition) -> Tokens:
        skill = condition.skill[:, None]
        match self.how:
            case "film":
                scale, shift = self.project(skill).chunk(2, -1)
                tokens = tokens * (1 + scale) + shift
            case "add":
                tokens = tokens + self.project(skill)
            case "concat":
                tokens = torch.cat([tokens, skill.expand(-1, tokens.shape[1], -1)], -1)
        return self.shared(tokens)


def feed_forward(width: int, expansion: float, conditioning: Conditioning, rank: int) -> nn.Module:
    hidden = round(expansion * width)
    if conditioning == "lora":
        return LoraFeedForward(width, hidden, SKILL_WIDTH, rank)
    return SimpleFeedForward(width, hidden, SKILL_WIDTH, conditioning)

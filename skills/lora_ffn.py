"""Skill-conditioned feed-forward layers: generated LoRA weights, and simpler baselines."""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from skills.condition import SKILL_WIDTH, Condition
from skills.layers import Tokens, mlp

Conditioning = Literal["lora", "film", "add", "concat", "none"]
SkillInputs = tuple[Tensor, ...]
"""What a layer computes from the skill once, and reuses at every denoising step."""


class LoraFeedForward(nn.Module):
    """`FFN(x) + W2(z) SwishGLU(W1(z) x)`, where z is the chosen skill's embedding."""

    def __init__(self, width: int, hidden: int, skill_width: int, rank: int) -> None:
        super().__init__()
        self.rank = rank
        self.shared = mlp(width, hidden, width)
        self.generate = mlp(skill_width, 16, 3 * rank * width)

    def read(self, condition: Condition) -> SkillInputs:
        # The choice is hard, so one adapter for each skill serves the whole batch.
        adapters = self.generate(condition.skills).unflatten(1, (3 * self.rank, -1))
        down, up = (part.flatten(0, 1) for part in adapters.split(2 * self.rank, dim=1))
        gate = condition.gate[:, None, :, None].to(adapters.dtype)
        return down / down.shape[1] ** 0.5, up / self.rank**0.5, gate

    def forward(self, tokens: Tokens, inputs: SkillInputs) -> Tokens:
        down, up, gate = inputs
        switch, value = F.linear(tokens, down).unflatten(-1, (-1, 2 * self.rank)).chunk(2, -1)
        return self.shared(tokens) + (F.silu(switch) * value * gate).flatten(2) @ up


class SimpleFeedForward(nn.Module):
    """The baselines: the skill's embedding enters by FiLM, a sum, concatenation or not at all."""

    def __init__(self, width: int, hidden: int, skill_width: int, how: Conditioning) -> None:
        super().__init__()
        self.how = how
        self.shared = mlp(width + skill_width * (how == "concat"), hidden, width)
        if how in ("film", "add"):
            self.project = nn.Linear(skill_width, width * (2 if how == "film" else 1))

    def read(self, condition: Condition) -> SkillInputs:
        return (condition.skill[:, None],)

    def forward(self, tokens: Tokens, inputs: SkillInputs) -> Tokens:
        (skill,) = inputs
        match self.how:
            case "film":
                scale, shift = self.project(skill).chunk(2, -1)
                tokens = tokens * (1 + scale) + shift
            case "add":
                tokens = tokens + self.project(skill)
            case "concat":
                tokens = torch.cat([tokens, skill.expand(-1, tokens.shape[1], -1)], -1)
        return self.shared(tokens)


FeedForward = LoraFeedForward | SimpleFeedForward


def feed_forward(
    width: int, expansion: float, conditioning: Conditioning, rank: int
) -> FeedForward:
    hidden = round(expansion * width)
    if conditioning == "lora":
        return LoraFeedForward(width, hidden, SKILL_WIDTH, rank)
    return SimpleFeedForward(width, hidden, SKILL_WIDTH, conditioning)

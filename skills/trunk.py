"""The diffusion transformer that every head is built on."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from skills.condition import Condition
from skills.layers import Attention, Tokens, learned_tokens, mlp, normalise, sinusoid
from skills.lora_ffn import Conditioning, LoraFeedForward, SimpleFeedForward
from skills.router import SKILL_WIDTH

LEVEL_WIDTH = 16


class Block(nn.Module):
    def __init__(self, width: int, conditioning: Conditioning, rank: int) -> None:
        super().__init__()
        self.self_attention = Attention(width)
        self.cross_attention = Attention(width)
        self.feed_forward = (
            LoraFeedForward(width, SKILL_WIDTH, rank)
            if conditioning == "lora"
            else SimpleFeedForward(width, SKILL_WIDTH, conditioning)
        )

    def forward(
        self, tokens: Tokens, context: Tokens, scale: Tokens, shift: Tokens, condition: Condition
    ) -> Tokens:
        def modulated(tokens: Tokens) -> Tokens:
            return torch.addcmul(shift, normalise(tokens), scale)

        normal = modulated(tokens)
        tokens = tokens + self.self_attention(normal, normal)
        tokens = tokens + self.cross_attention(normalise(tokens), context)
        return tokens + self.feed_forward(modulated(tokens), condition)


class Trunk(nn.Module):
    """Noise level and state enter by one shared AdaLN, words and vision by cross-attention."""

    def __init__(
        self,
        action_width: int,
        state_width: int,
        context_width: int,
        *,
        horizon: int,
        width: int,
        blocks: int,
        conditioning: Conditioning,
        rank: int,
    ) -> None:
        super().__init__()
        self.horizon, self.action_width = horizon, action_width
        self.actions = nn.Linear(action_width, width)
        self.positions = learned_tokens(horizon, width)
        self.modulation = mlp(LEVEL_WIDTH + state_width, width, 2 * width)
        self.context = nn.Sequential(nn.Linear(context_width, width), nn.RMSNorm(width))
        self.blocks = nn.ModuleList(Block(width, conditioning, rank) for _ in range(blocks))
        self.out = nn.Linear(width, action_width)

    def forward(
        self,
        actions: Float[Tensor, "batch horizon action"],
        level: Float[Tensor, "batch #horizon"],
        condition: Condition,
    ) -> Float[Tensor, "batch horizon action"]:
        """`level`, from 0 to 1, is given for each action, or once for the whole chunk."""
        state = condition.state[:, None].expand(-1, level.shape[1], -1)
        scale, shift = self.modulation(torch.cat([sinusoid(level, LEVEL_WIDTH), state], -1)).chunk(
            2, -1
        )
        context = self.context[0](condition.tokens)
        context = self.context[1](context.float()).to(context.dtype)
        tokens = self.actions(actions)
        tokens = tokens + self.positions.to(tokens.dtype)
        for block in self.blocks:
            tokens = block(tokens, context, 1 + scale, shift, condition)
        return self.out(normalise(tokens)).float()

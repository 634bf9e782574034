"""A feed-forward layer with a low-rank branch whose weights the skill generates."""

import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from skills.layers import Tokens, mlp


class LoraFeedForward(nn.Module):
    """`FFN(x) + W2(z) SwishGLU(W1(z) x)`, where z is the chosen skill's embedding."""

    def __init__(self, width: int, skill_width: int, rank: int) -> None:
        super().__init__()
        self.rank = rank
        self.shared = mlp(width, 2 * width, width)
        self.generate = mlp(skill_width, 16, 3 * rank * width)

    def forward(
        self,
        tokens: Tokens,
        skills: Float[Tensor, "skills embedding"],
        gate: Float[Tensor, "batch skills"],
    ) -> Tokens:
        # The choice is hard, so one adapter for each skill serves the whole batch.
        width = tokens.shape[-1]
        down, up = self.generate(skills).view(len(skills), -1, width).split(2 * self.rank, dim=1)
        switch, value = (
            F.linear(tokens, down.flatten(0, 1) / width**0.5)
            .unflatten(-1, (len(skills), -1))
            .chunk(2, -1)
        )
        hidden = F.silu(switch) * value * gate[:, None, :, None].to(value.dtype)
        return self.shared(tokens) + hidden.flatten(2) @ (up.flatten(0, 1) / self.rank**0.5)

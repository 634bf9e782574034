"""Scores how far along a task is, so that sampled chunks can be ranked by their forecasts."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from skills.layers import mlp
from skills.selector import Task


class ProgressScore(nn.Module):
    """Learns the share of a demonstration that has passed, from the chosen slots alone."""

    def __init__(self, chosen_width: int, task_width: int, width: int = 64) -> None:
        super().__init__()
        self.task = nn.Linear(task_width, width // 4)
        self.score = mlp(chosen_width + width // 4, width, 1)

    def forward(
        self, chosen: Float[Tensor, "batch places width"], task: Task
    ) -> Float[Tensor, " batch"]:
        return self.score(torch.cat([chosen.flatten(1), self.task(task)], -1))[:, 0].float()

"""Flow matching on a straight path. Time runs from 0 (noise) to 1 (actions)."""

from typing import Literal

import torch
from torch import Tensor, nn

from skills.condition import Condition
from skills.heads.base import LOSS_SCALE, ActionHead, Actions, Valid, masked_mean

Times = Literal["beta", "uniform"]


class FlowHead(ActionHead):
    def __init__(self, velocity: nn.Module, *, steps: int, times: Times = "beta") -> None:
        super().__init__()
        self.velocity, self.steps, self.times = velocity, steps, times

    def loss(self, condition: Condition, actions: Actions, valid: Valid) -> dict[str, Tensor]:
        noise = torch.randn_like(actions)
        time = draw_times(len(actions), self.times).to(actions.device)
        guess = self.velocity(noise.lerp(actions, time[..., None]), time, condition)
        return {"action": LOSS_SCALE * masked_mean((guess - (actions - noise)).square(), valid)}

    def sample(self, condition: Condition, noise: Actions) -> Actions:
        actions = noise
        for time in torch.arange(self.steps, device=noise.device) / self.steps:
            velocity = self.velocity(actions, time.expand(len(noise), 1), condition)
            actions = actions + velocity / self.steps
        return actions


def draw_times(count: int, times: Times) -> Tensor:
    """`beta` leans to the noisy end, where only the condition can tell what to do."""
    return 1 - torch.distributions.Beta(1.5 if times == "beta" else 1.0, 1.0).sample((count, 1))

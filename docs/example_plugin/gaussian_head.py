"""An action head that predicts a Gaussian over the chunk: `head.kind=gaussian`."""

from typing import Literal

import torch
from torch import Tensor, nn

from composer.parts import build_trunk
from composer.recipe.heads import PluginHead
from skills.condition import Actions, Condition, Widths
from skills.heads.base import ActionHead, Valid, masked_mean


class GaussianHead(ActionHead):
    def __init__(self, trunk: nn.Module, columns: int, temperature: float) -> None:
        super().__init__()
        self.trunk, self.temperature = trunk, temperature
        self.log_std = nn.Parameter(torch.zeros(columns))

    def loss(self, condition: Condition, actions: Actions, valid: Valid) -> dict[str, Tensor]:
        mean = self.sample(condition, noise=torch.zeros_like(actions))
        error = (mean - actions) / self.log_std.exp()
        return {"action": masked_mean(error.square() / 2 + self.log_std, valid)}

    def sample(self, condition: Condition, noise: Actions) -> Actions:
        # A trunk takes a noisy chunk and its noise level. This head needs neither.
        mean = self.trunk(torch.zeros_like(noise), noise.new_zeros(len(noise), 1), condition)
        return mean + self.temperature * self.log_std.exp() * noise


class Gaussian(PluginHead):
    kind: Literal["gaussian"] = "gaussian"
    temperature: float = 0.5
    """Scales the standard deviation when the policy acts."""

    def build(self, widths: Widths) -> GaussianHead:
        return GaussianHead(build_trunk(self, widths), widths.action, self.temperature)

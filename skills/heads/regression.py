"""The regression baseline: one pass, trained by squared error. It averages over modes."""

import torch
from torch import Tensor, nn

from skills.condition import Actions, Condition
from skills.heads.base import ActionHead, Valid, masked_mean


class RegressionHead(ActionHead):
    def __init__(self, decoder: nn.Module) -> None:
        super().__init__()
        self.decoder = decoder

    def loss(self, condition: Condition, actions: Actions, valid: Valid) -> dict[str, Tensor]:
        return {"action": masked_mean((self.sample(condition, actions) - actions).square(), valid)}

    def sample(self, condition: Condition, noise: Actions) -> Actions:
        blank = torch.zeros_like(noise)
        return self.decoder(blank, blank[:, :1, 0], condition)

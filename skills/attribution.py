"""The selector's loss under rewards, which recipes call `attribution`.

A model predicts each decision's reward from all the slots. A slot matters as much as moving its
object would change that prediction. The action loss alone never finds an object that matters only
now and then, such as an obstacle, since the head has no use for a slot that it never gets.
"""

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float
from torch import Tensor, nn

from skills.layers import mlp
from skills.selector import Scores, Slots

WIDTH = 64
POSITION_GAIN = 10
"""Contact is a sharp function of positions, which a network finds only if they are enlarged."""
FIT_WEIGHT = 10
"""The weight of the reward model's own error, beside the selector's."""


class Attribution(nn.Module):
    def __init__(self, slot_width: int, state_width: int, action_width: int) -> None:
        super().__init__()
        self.slot = nn.Linear(slot_width, WIDTH)
        self.robot = nn.Linear(state_width + action_width, WIDTH)
        self.each = nn.Sequential(nn.SiLU(), mlp(WIDTH, WIDTH, WIDTH))
        self.reward = nn.Sequential(nn.SiLU(), mlp(WIDTH, WIDTH, 1))
        self.own = nn.Linear(state_width + action_width, WIDTH)

    def forward(
        self,
        scores: Scores,
        slots: Slots,
        present: Bool[Tensor, "batch slots"],
        state: Float[Tensor, "batch state"],
        action: Float[Tensor, "batch action"],
        reward: Float[Tensor, " batch"],
    ) -> dict[str, Tensor]:
        """A slot's first two columns are its centre. All but the scores are normalised data."""
        centres = slots[..., :2].detach().requires_grad_()
        with torch.autocast(slots.device.type, enabled=False):
            seen = self.slot(torch.cat([POSITION_GAIN * centres, slots[..., 2:].detach()], -1))
            robot = self.robot(torch.cat([POSITION_GAIN * state, action], -1))
            # The maximum lets one slot speak alone, where a sum would drown it in the others.
            pooled = self.each(seen + robot[:, None]).where(present[..., None], -9).amax(1)
            predicted = self.reward(pooled + self.own(torch.cat([state, action], -1)))[:, 0]
        (slope,) = torch.autograd.grad(predicted.sum(), centres, retain_graph=True)
        shares = F.normalize(slope.norm(dim=-1), p=1, dim=-1)
        error = F.mse_loss(predicted, reward)
        return {
            "attribution": F.cross_entropy(scores, shares) + FIT_WEIGHT * error,
            "reward_error": error,
        }

"""Flow matching on a straight path. Time runs from 0 (noise) to 1 (actions)."""

from functools import partial
from typing import Literal

import torch
from torch import Tensor

from skills.condition import Actions, Condition
from skills.heads.base import LOSS_SCALE, Error, Valid, masked_mean, penalties
from skills.heads.joining import Join, JoiningHead
from skills.heads.rtc import guided_denoise
from skills.trunks.base import Network, Trunk

Times = Literal["beta", "uniform"]

BETA_LEAN = 1.5
"""The first parameter of the Beta distribution of 1 - time, as in pi0. 1 would be uniform."""


class FlowHead(JoiningHead):
    def __init__(
        self,
        velocity: Trunk,
        *,
        steps: int,
        times: Times = "beta",
        predicts: Literal["velocity", "actions"] = "velocity",
        error: Error = "squared",
    ) -> None:
        super().__init__()
        self.velocity, self.steps, self.times = velocity, steps, times
        self.predicts_actions, self.error = predicts == "actions", error

    def loss(self, condition: Condition, actions: Actions, valid: Valid) -> dict[str, Tensor]:
        noise = torch.randn_like(actions)
        time = draw_times(len(actions), self.times, actions.device)
        guess = self.velocity(noise.lerp(actions, time[..., None]), time, condition)
        misses = guess - (actions if self.predicts_actions else actions - noise)
        is_scaled = self.error == "squared" and not self.predicts_actions
        return {"action": LOSS_SCALE**is_scaled * masked_mean(penalties(misses, self.error), valid)}

    def sample(self, condition: Condition, noise: Actions, join: Join | None = None) -> Actions:
        actions, velocity = noise, self.velocity.given(condition)
        for step in range(self.steps):
            time = step / self.steps
            end = guided_denoise(partial(self._end, velocity, time), actions, time, 1 - time, join)
            actions = actions.lerp(end, 1 / (self.steps - step))
        return actions

    def _end(self, network: Network, time: float, actions: Actions) -> Actions:
        """The actions that the present velocity would reach at time 1."""
        guess = network(actions, actions.new_full((len(actions), 1), time))
        return guess if self.predicts_actions else actions + (1 - time) * guess


def draw_times(count: int, times: Times, device: torch.device | None = None) -> Tensor:
    """Draws training times. `beta` favours the noisy end, where only the condition is
    informative."""
    one = torch.ones((), device=device)
    lean = BETA_LEAN if times == "beta" else 1
    # Checking the arguments would read them back from the device.
    return 1 - torch.distributions.Beta(lean * one, one, validate_args=False).sample((count, 1))

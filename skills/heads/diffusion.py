"""Denoising diffusion on the cosine schedule, sampled by DDIM. The trunk predicts clean actions."""

import torch
from diffusers.schedulers.scheduling_ddim import DDIMScheduler
from torch import Tensor, nn

from skills.condition import Condition
from skills.heads.base import ActionHead, Actions, Valid, masked_mean

LEVELS = 100


class DiffusionHead(ActionHead):
    def __init__(self, denoiser: nn.Module, *, steps: int) -> None:
        super().__init__()
        self.denoiser = denoiser
        # By default the library clips samples, and starts four steps at level 75 of 100.
        self.schedule = DDIMScheduler(
            num_train_timesteps=LEVELS,
            beta_schedule="squaredcos_cap_v2",
            prediction_type="sample",
            clip_sample=False,
            timestep_spacing="trailing",
            set_alpha_to_one=True,
        )
        self.schedule.set_timesteps(steps)

    def loss(self, condition: Condition, actions: Actions, valid: Valid) -> dict[str, Tensor]:
        level = torch.randint(LEVELS, (len(actions),), device=actions.device)
        noisy = self.schedule.add_noise(actions, torch.randn_like(actions), level)
        error = self.denoiser(noisy, level[:, None] / LEVELS, condition) - actions
        return {"action": masked_mean(error.square(), valid)}

    def sample(self, condition: Condition, noise: Actions) -> Actions:
        actions = noise
        for level in self.schedule.timesteps.tolist():
            clean = self.denoiser(
                actions, noise.new_full((len(noise), 1), level / LEVELS), condition
            )
            actions = self.schedule.step(clean, level, actions).prev_sample
        return clean

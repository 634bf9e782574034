"""Denoising diffusion on the cosine schedule. The trunk predicts clean actions."""

import zlib
from typing import Any, Literal

import torch
from diffusers.schedulers.scheduling_ddim import DDIMScheduler
from diffusers.schedulers.scheduling_ddpm import DDPMScheduler
from torch import Tensor, nn

from skills.condition import Condition
from skills.heads.base import ActionHead, Actions, Valid, masked_mean

Sampler = Literal["ddim", "ddpm"]

LEVELS = 100


class DiffusionHead(ActionHead):
    def __init__(self, denoiser: nn.Module, *, steps: int, sampler: Sampler) -> None:
        super().__init__()
        self.denoiser, self.sampler = denoiser, sampler
        # By default the library clips samples, and starts four steps at level 75 of 100.
        self.schedule: Any = (DDIMScheduler if sampler == "ddim" else DDPMScheduler)(
            num_train_timesteps=LEVELS,
            beta_schedule="squaredcos_cap_v2",
            prediction_type="sample",
            clip_sample=False,
            timestep_spacing="trailing",
        )
        self.schedule.set_timesteps(steps)

    def loss(self, condition: Condition, actions: Actions, valid: Valid) -> dict[str, Tensor]:
        level = torch.randint(LEVELS, (len(actions),), device=actions.device)
        noisy = self.schedule.add_noise(actions, torch.randn_like(actions), level)
        error = self.denoiser(noisy, level[:, None] / LEVELS, condition) - actions
        return {"action": masked_mean(error.square(), valid)}

    def sample(self, condition: Condition, noise: Actions) -> Actions:
        actions, luck = noise, generators(noise) if self.sampler == "ddpm" else None
        for level in self.schedule.timesteps.tolist():
            clean = self.denoiser(
                actions, noise.new_full((len(noise), 1), level / LEVELS), condition
            )
            actions = self.schedule.step(clean, level, actions, generator=luck).prev_sample
        return clean


def generators(noise: Actions) -> list[torch.Generator]:
    """For the fresh noise of DDPM's steps, so that a chunk's starting noise decides it all."""
    chunks = noise.cpu().numpy()
    return [torch.Generator().manual_seed(zlib.crc32(chunk.tobytes())) for chunk in chunks]

"""Denoising diffusion on the cosine schedule. The trunk predicts clean actions."""

import zlib
from itertools import pairwise
from typing import Any, Literal

import torch
from diffusers.schedulers.scheduling_ddpm import DDPMScheduler
from torch import Tensor

from skills.condition import Actions, Condition
from skills.heads.base import Error, Valid, masked_mean, penalties
from skills.heads.joining import Join, JoiningHead
from skills.heads.rtc import guided_denoise
from skills.trunks.base import Network, Trunk

Sampler = Literal["ddim", "ddpm"]

LEVELS = 100


class DiffusionHead(JoiningHead):
    def __init__(
        self, denoiser: Trunk, *, steps: int, sampler: Sampler, error: Error = "squared"
    ) -> None:
        super().__init__()
        self.error = error
        self.denoiser, self.sampler = denoiser, sampler
        self.levels = [round(LEVELS * (1 - step / steps)) - 1 for step in range(steps)]
        with torch.device("cpu"):  # Its values are read here, wherever the head is being built.
            self.schedule: Any = DDPMScheduler(
                num_train_timesteps=LEVELS,
                beta_schedule="squaredcos_cap_v2",
                prediction_type="sample",
                clip_sample=False,
            )
            self.schedule.set_timesteps(timesteps=self.levels)
        self.signal: list[float] = self.schedule.alphas_cumprod.tolist()

    def loss(self, condition: Condition, actions: Actions, valid: Valid) -> dict[str, Tensor]:
        level = torch.randint(LEVELS, (len(actions),), device=actions.device)
        noisy = self.schedule.add_noise(actions, torch.randn_like(actions), level)
        misses = self.denoiser(noisy, level[:, None] / LEVELS, condition) - actions
        return {"action": masked_mean(penalties(misses, self.error), valid)}

    def sample(self, condition: Condition, noise: Actions, join: Join | None = None) -> Actions:
        actions, rngs = noise, generators(noise) if self.sampler == "ddpm" else None
        network = self.denoiser.given(condition)
        for level, lower in pairwise(self.levels):
            clean = self._denoise(network, actions, level, join)
            if rngs:
                actions = self.schedule.step(clean, level, actions, generator=rngs).prev_sample
            else:
                # The library's DDIM lands on the wrong level unless the steps divide the levels.
                signal, next_signal = self.signal[level], self.signal[lower]
                left = (actions - signal**0.5 * clean) / (1 - signal) ** 0.5
                actions = next_signal**0.5 * clean + (1 - next_signal) ** 0.5 * left
        return self._denoise(network, actions, self.levels[-1], join)

    def _denoise(
        self, network: Network, actions: Actions, level: int, join: Join | None
    ) -> Actions:
        levels, signal = actions.new_full((len(actions), 1), level / LEVELS), self.signal[level]
        return guided_denoise(
            lambda noisy: network(noisy, levels), actions, signal**0.5, (1 - signal) ** 0.5, join
        )


def generators(noise: Actions) -> list[torch.Generator]:
    """Seeds DDPM's fresh noise from each chunk's starting noise, which then decides the sample."""
    chunks = noise.cpu().numpy()
    return [torch.Generator().manual_seed(zlib.crc32(chunk.tobytes())) for chunk in chunks]

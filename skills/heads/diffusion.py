"""Denoising diffusion on the cosine schedule. The trunk predicts clean actions."""

import math
import zlib
from itertools import pairwise
from typing import Literal

import torch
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
        signal = cosine_schedule()
        self.signal: list[float] = signal.tolist()
        """The share of the variance that is left of the actions, at each level."""
        self.register_buffer("signals", torch.tensor(self.signal), persistent=False)

    def loss(self, condition: Condition, actions: Actions, valid: Valid) -> dict[str, Tensor]:
        level = torch.randint(LEVELS, (len(actions),), device=actions.device)
        signal = self.get_buffer("signals")[level, None, None]
        noisy = signal.sqrt() * actions + (1 - signal).sqrt() * torch.randn_like(actions)
        misses = self.denoiser(noisy, level[:, None] / LEVELS, condition) - actions
        return {"action": masked_mean(penalties(misses, self.error), valid)}

    def sample(self, condition: Condition, noise: Actions, join: Join | None = None) -> Actions:
        actions, rngs = noise, generators(noise) if self.sampler == "ddpm" else None
        network = self.denoiser.given(condition)
        for level, lower in pairwise(self.levels):
            clean = self._denoise(network, actions, level, join)
            signal, next_signal = self.signal[level], self.signal[lower]
            left = (actions - signal**0.5 * clean) / (1 - signal) ** 0.5
            # DDPM replaces some of the noise that is left with fresh noise. DDIM keeps it all.
            fresh = (1 - next_signal) / (1 - signal) * (1 - signal / next_signal) if rngs else 0
            actions = next_signal**0.5 * clean + (1 - next_signal - fresh) ** 0.5 * left
            if rngs:
                actions = actions + fresh**0.5 * fresh_noise(noise, rngs)
        return self._denoise(network, actions, self.levels[-1], join)

    def _denoise(
        self, network: Network, actions: Actions, level: int, join: Join | None
    ) -> Actions:
        levels, signal = actions.new_full((len(actions), 1), level / LEVELS), self.signal[level]
        return guided_denoise(
            lambda noisy: network(noisy, levels), actions, signal**0.5, (1 - signal) ** 0.5, join
        )


def cosine_schedule() -> Tensor:
    """Nichol and Dhariwal's. Importing it from `diffusers` would take longer than all of torch."""
    left = [math.cos((n / LEVELS + 0.008) / 1.008 * math.pi / 2) ** 2 for n in range(LEVELS + 1)]
    lost = [min(1 - after / before, 0.999) for before, after in pairwise(left)]
    return (1 - torch.tensor(lost, device="cpu")).cumprod(0)


def fresh_noise(like: Actions, rngs: list[torch.Generator]) -> Actions:
    return torch.stack([torch.randn(like.shape[1:], generator=rng) for rng in rngs]).to(like.device)


def generators(noise: Actions) -> list[torch.Generator]:
    """Seeds DDPM's fresh noise from each chunk's starting noise, which then decides the sample."""
    chunks = noise.cpu().numpy()
    return [torch.Generator().manual_seed(zlib.crc32(chunk.tobytes())) for chunk in chunks]

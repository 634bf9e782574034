"""Diffusion as in Karras et al.'s EDM: noise of size sigma is added to the unscaled actions."""

from functools import partial
from itertools import pairwise

import torch
from jaxtyping import Float
from torch import Tensor

from skills.condition import Actions, Condition
from skills.heads.base import Error, Valid, masked_mean, penalties
from skills.heads.diffusion import Sampler, fresh_noise, generators
from skills.heads.joining import Join, JoiningHead
from skills.heads.rtc import guided_denoise
from skills.trunks.base import Level, Network, Trunk

SIGMA_DATA, LEAST_SIGMA, MOST_SIGMA, RHO = 0.5, 0.001, 80.0, 7


class EdmHead(JoiningHead):
    def __init__(
        self, denoiser: Trunk, *, steps: int, sampler: Sampler, error: Error = "squared"
    ) -> None:
        super().__init__()
        self.error = error
        self.denoiser, self.steps, self.sampler = denoiser, steps, sampler

    def loss(self, condition: Condition, actions: Actions, valid: Valid) -> dict[str, Tensor]:
        level = torch.rand(len(actions), 1, device=actions.device)
        sigma = sigma_at(level)
        noisy = actions + sigma * torch.randn_like(actions)
        misses = _denoised(self.denoiser.given(condition), noisy, level) - actions
        weight = (sigma**-2 + SIGMA_DATA**-2).sqrt()
        return {"action": masked_mean(penalties(weight * misses, self.error), valid)}

    def sample(self, condition: Condition, noise: Actions, join: Join | None = None) -> Actions:
        levels = [noise.new_full((len(noise), 1), 1 - n / self.steps) for n in range(self.steps)]
        actions, rngs = MOST_SIGMA * noise, generators(noise) if self.sampler == "ddpm" else None
        network = self.denoiser.given(condition)
        clean = _guided(network, actions, levels[0], join)
        for level, lower in pairwise(levels):
            kept = sigma_at(lower) / sigma_at(level)
            if rngs is None:
                actions = clean + kept * (actions - clean)
            else:
                fresh = fresh_noise(noise, rngs)
                size = sigma_at(lower) * (1 - kept**2).sqrt()
                actions = clean + kept**2 * (actions - clean) + size * fresh
            clean = _guided(network, actions, lower, join)
        return clean


def _guided(network: Network, noisy: Actions, level: Level, join: Join | None) -> Actions:
    sigma = float(sigma_at(level)[0]) if join else 0
    return guided_denoise(partial(_denoised, network, level=level), noisy, 1, sigma, join)


def _denoised(network: Network, noisy: Actions, level: Level) -> Actions:
    """EDM's preconditioning, which gives the trunk's input and output a variance of about 1."""
    sigma = sigma_at(level)
    size = (sigma**2 + SIGMA_DATA**2).sqrt()
    correction = network(noisy / size, level)
    return (SIGMA_DATA / size) ** 2 * noisy + sigma * SIGMA_DATA / size * correction


def sigma_at(level: Level) -> Float[Tensor, "batch 1 1"]:
    least, most = LEAST_SIGMA ** (1 / RHO), MOST_SIGMA ** (1 / RHO)
    return (least + level[..., None] * (most - least)) ** RHO

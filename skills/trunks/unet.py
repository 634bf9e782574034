"""Diffusion Policy's trunk: a U-Net along time, which takes the whole condition by FiLM."""

from functools import partial
from itertools import pairwise

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from skills.condition import SKILL_WIDTH, Actions, Condition, Widths
from skills.layers import mlp, sinusoid
from skills.trunks.base import Level, Network, Trunk
from skills.trunks.winograd import Signal, TimeConvolution

GROUPS, LEVEL_WIDTH, CONTEXT_WIDTH = 8, 128, 128


def _convolution(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(TimeConvolution(inputs, outputs), nn.GroupNorm(GROUPS, outputs), nn.Mish())


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, condition_width: int, dropout: float) -> None:
        super().__init__()
        self.first, self.second = _convolution(inputs, outputs), _convolution(outputs, outputs)
        self.film = nn.Linear(condition_width, 2 * outputs)
        self.skip = nn.Conv1d(inputs, outputs, 1) if inputs != outputs else nn.Identity()
        self.dropout = nn.Dropout(dropout)

    def forward(self, signal: Signal, condition: Float[Tensor, "batch width"]) -> Signal:
        scale, shift = self.film(condition)[..., None].chunk(2, 1)
        hidden = self.first(signal) * (1 + scale) + shift
        return self.skip(signal) + self.dropout(self.second(hidden))


class UNet(Trunk):
    """Each of `blocks` levels has twice the channels and half the length of the one above."""

    def __init__(
        self, widths: Widths, *, width: int, blocks: int, dropout: float, uses_skill: bool
    ) -> None:
        super().__init__()
        self.uses_skill = uses_skill
        self.level = mlp(LEVEL_WIDTH, 4 * LEVEL_WIDTH, LEVEL_WIDTH)
        self.context = nn.Linear(widths.tokens * widths.context + widths.state, CONTEXT_WIDTH)
        film_width = LEVEL_WIDTH + CONTEXT_WIDTH + SKILL_WIDTH * uses_skill

        def pair(inputs: int, outputs: int) -> nn.ModuleList:
            return nn.ModuleList(
                Residual(n, outputs, film_width, dropout) for n in (inputs, outputs)
            )

        channels = [width * 2**level for level in range(blocks)]
        self.down = nn.ModuleList(pair(*ends) for ends in pairwise([widths.action, *channels]))
        self.halve = nn.ModuleList(nn.Conv1d(n, n, 3, stride=2, padding=1) for n in channels[:-1])
        self.middle = pair(channels[-1], channels[-1])
        self.up = nn.ModuleList(pair(2 * wide, narrow) for wide, narrow in pairwise(channels[::-1]))
        self.double_length = nn.ModuleList(
            nn.ConvTranspose1d(n, n, 4, stride=2, padding=1) for n in channels[-2::-1]
        )
        self.out = nn.Sequential(_convolution(width, width), nn.Conv1d(width, widths.action, 1))

    def given(self, condition: Condition) -> Network:
        return partial(
            self._denoise, [self.context(condition.flat)] + [condition.skill] * self.uses_skill
        )

    def _denoise(self, context: list[Tensor], actions: Actions, level: Level) -> Actions:
        embedded = self.level(sinusoid(level, LEVEL_WIDTH).squeeze(1))
        condition = F.mish(torch.cat([embedded, *context], -1))

        def through(residuals: nn.Module, signal: Signal) -> Signal:
            for residual in residuals.children():
                signal = residual(signal, condition)
            return signal

        # Padded so that every halving comes out even, whatever the horizon.
        horizon = actions.shape[1]
        signal = through(self.down[0], F.pad(actions.mT, (0, -horizon % 2 ** len(self.halve))))
        skips = []
        for halve, residuals in zip(self.halve, self.down[1:], strict=True):
            signal = through(residuals, halve(signal))
            skips.append(signal)
        signal = through(self.middle, signal)
        for residuals, double in zip(self.up, self.double_length, strict=True):
            signal = double(through(residuals, torch.cat([signal, skips.pop()], 1)))
        return self.out(signal).mT[:, :horizon].float()

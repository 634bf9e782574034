"""A convolution along time in two fifths of the multiplications (Winograd's minimal filtering).

Four outputs of a five-tap filter take twenty products. They are also fixed by the values of a
polynomial product at eight points, which take eight. The two ways agree to about 2e-5.
"""

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

Signal = Float[Tensor, "batch channels time"]

KERNEL, TILE = 5, 4
POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)
"""The polynomials are evaluated at these points and at infinity."""
LEAST_CHANNELS, LEAST_TILES = 256, 64
"""For smaller inputs, transforming the signal and the weights costs more than it saves."""


def _values_at_points(terms: int) -> np.ndarray:
    """The matrix that maps a polynomial's coefficients to its values at the points."""
    return np.vstack([np.vander(POINTS, terms, increasing=True), np.eye(terms)[-1]])


OF_WEIGHTS, OF_SIGNAL, TO_OUTPUTS = (
    torch.tensor(matrix, dtype=torch.float32)
    for matrix in (
        _values_at_points(KERNEL),
        np.linalg.inv(_values_at_points(KERNEL + TILE - 1)).T,
        _values_at_points(TILE).T,
    )
)


class TimeConvolution(nn.Conv1d):
    """A Conv1d that uses Winograd's algorithm for large fp32 inputs on a CPU.

    GPUs choose their own algorithm, and bf16 is too coarse for this one.
    """

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, KERNEL, padding=KERNEL // 2)

    def forward(self, signal: Signal) -> Signal:
        batch, channels, time = signal.shape
        is_large = channels >= LEAST_CHANNELS and batch * time >= TILE * LEAST_TILES
        if not (is_large and signal.is_cpu) or torch.is_autocast_enabled("cpu"):
            return super().forward(signal)
        padded = F.pad(signal, (KERNEL // 2, KERNEL // 2 + -time % TILE))
        tiles = padded.unfold(2, KERNEL + TILE - 1, TILE).permute(3, 1, 0, 2)
        values = (OF_SIGNAL @ tiles.flatten(1)).view(len(tiles), channels, -1)
        taps = self.weight.movedim(2, 0).contiguous()  # Or the gradient takes thrice as long.
        weights = (OF_WEIGHTS @ taps.flatten(1)).view(len(tiles), -1, channels)
        outputs = TO_OUTPUTS @ (weights @ values).flatten(1)
        by_tile = outputs.view(TILE, self.out_channels, batch, -1).permute(2, 1, 3, 0)
        assert self.bias is not None
        return by_tile.contiguous().flatten(2)[..., :time] + self.bias[:, None]

"""The normaliser: scales states or actions to about [-1, 1], by statistics of the data."""

from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from composer.data.dataset import LEAST_RANGE

TRIM = 0.001
"""The share of values at either end that do not count, so that an outlier cannot set the scale."""


class Normalizer(nn.Module):
    middle: Tensor
    half_range: Tensor

    def __init__(self, columns: int, angles: tuple[int, ...] = ()) -> None:
        """`angles` wrap at pi. They are unwrapped around their own mean direction."""
        super().__init__()
        self.angles = list(angles)
        self.register_buffer("middle", torch.zeros(columns))
        self.register_buffer("half_range", torch.ones(columns))

    def fit(
        self, values: np.ndarray, how: Literal["trimmed", "minmax", "meanstd"] = "trimmed"
    ) -> list[int]:
        """Returns the columns that are constant."""
        heading = np.angle(np.exp(1j * values[:, self.angles]).mean(0))
        values = values.copy()
        values[:, self.angles] = heading + _wrap(values[:, self.angles] - heading)
        if how == "meanstd":
            mean, deviation = values.mean(0, np.float64), values.std(0, np.float64)
            low, high = mean - deviation, mean + deviation
        else:
            trim = TRIM if how == "trimmed" else 0
            low = np.quantile(values, trim, axis=0, method="higher")
            high = np.quantile(values, 1 - trim, axis=0, method="lower")
        # Such a column is only shifted: scaled up, its first new value would be huge.
        constant = high - low < LEAST_RANGE
        self.middle.copy_(torch.from_numpy((low + high) / 2))
        self.half_range.copy_(torch.from_numpy(np.where(constant, 1, (high - low) / 2)))
        return np.flatnonzero(constant).tolist()

    def normalize(self, values: Tensor) -> Tensor:
        offset = values - self.middle
        offset[..., self.angles] = _wrap(offset[..., self.angles])
        return offset / self.half_range

    def unnormalize(self, scaled: Tensor) -> Tensor:
        return scaled * self.half_range + self.middle


def _wrap(angle: Any) -> Any:
    return (angle + np.pi) % (2 * np.pi) - np.pi

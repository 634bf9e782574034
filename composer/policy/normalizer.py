"""The normaliser: scales states or actions to about [-1, 1], by statistics of the data."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from composer.data.angles import around_mean, wrap

TRIM = 0.001
"""The share of values at either end that do not count, so that an outlier cannot set the scale."""
ROUNDING = 1e-5
"""A column that varies by less than this share of its size is constant, in any unit."""


class Normalizer(nn.Module):
    middle: Tensor
    half_range: Tensor

    def __init__(
        self, shape: int | tuple[int, int], periods: Mapping[int, float] | None = None
    ) -> None:
        """`shape` is the number of columns, or steps x columns to scale each step of a chunk.

        `periods` are those of the angles that wrap. Each is unwrapped around its mean.
        """
        super().__init__()
        self.periods = dict(periods or {})
        self.register_buffer("middle", torch.zeros(shape))
        self.register_buffer("half_range", torch.ones(shape))

    def fit(
        self, values: np.ndarray, how: Literal["trimmed", "minmax", "meanstd"] = "trimmed"
    ) -> list[int]:
        """Returns the columns that are constant. `values` has one more axis than the shape."""
        rows = values.reshape(-1, values.shape[-1])
        values = around_mean(rows, self.periods).reshape(values.shape)
        least, most = values.min(0), values.max(0)
        size = np.maximum(np.abs(least), np.abs(most))
        if how == "meanstd":
            mean, deviation = values.mean(0, np.float64), values.std(0, np.float64)
            low, high = mean - deviation, mean + deviation
        else:
            trim = TRIM if how == "trimmed" else 0
            low = np.quantile(values, trim, axis=0, method="higher")
            high = np.quantile(values, 1 - trim, axis=0, method="lower")
            # Trimming would leave nothing of a column that moves only now and then.
            is_rare = high - low <= ROUNDING * np.maximum(np.abs(low), np.abs(high))
            low, high = np.where(is_rare, least, low), np.where(is_rare, most, high)
        # A constant column is not scaled up, or its first new value would be huge.
        constant = most - least <= ROUNDING * size
        half_range = np.where(constant, np.where(size > 0, size, 1), (high - low) / 2)
        if half_range.ndim > 1:  # A constant step takes its scale from the column's other steps.
            finest = np.where(constant, np.inf, half_range).min(0)
            half_range = np.where(constant & np.isfinite(finest), finest, half_range)
        self.middle.copy_(torch.from_numpy((low + high) / 2))
        self.half_range.copy_(torch.from_numpy(half_range))
        return np.flatnonzero(constant).tolist()

    def normalize(self, values: Tensor) -> Tensor:
        offset = values - self.middle
        for column, period in self.periods.items():
            offset[..., column] = wrap(offset[..., column], period)
        return offset / self.half_range

    def unnormalize(self, normalized: Tensor) -> Tensor:
        """An angle comes back near its mean direction, which may be past the wrap."""
        return normalized * self.half_range + self.middle

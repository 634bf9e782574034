"""Resizes camera images, in the same way for training and for acting."""

import numpy as np
from PIL import Image

Size = tuple[int, int]
"""Height and width."""


def within(size: Size, largest_side: int | None) -> Size:
    factor = min(1, (largest_side or max(size)) / max(size))
    return max(1, round(factor * size[0])), max(1, round(factor * size[1]))


def resized(image: np.ndarray, size: Size) -> np.ndarray:
    if image.shape[:2] == size:
        return image
    return np.array(Image.fromarray(image).resize(size[::-1], Image.Resampling.BILINEAR))

"""Converts stored images to uint8 RGB, and resizes them alike for training and for acting."""

import io
from typing import Any

import numpy as np
from PIL import Image

Size = tuple[int, int]
"""Height and width."""
SAMPLES = 5
"""How many frames of a float array decide its range. Some of them may be black."""
OVERSHOOT = 0.25
"""How far resampling may have pushed a float pixel out of its range, as a share of that range."""
FLOAT_RANGES = ((0, 1), (-1, 1), (0, 255))


def is_rgb(shape: tuple[int, ...]) -> bool:
    """Whether an array of this shape holds colour images over time, channels last or first."""
    return len(shape) == 4 and 3 in (shape[1], shape[3])


def pixel_range(stored: Any) -> tuple[int, int]:
    """The values of black and of white in an array of images, which may still be on disk."""
    if stored.dtype.kind != "f" or not stored.shape[0]:
        return 0, 255
    steps = np.unique(np.linspace(0, stored.shape[0] - 1, SAMPLES).astype(int)).tolist()
    sample = np.array([stored[step] for step in steps])
    return next((ends for ends in FLOAT_RANGES if _lies_in(sample, *ends)), (0, 255))


def as_rgb(image: np.ndarray, black: int, white: int) -> np.ndarray:
    """Height x width x 3. Values outside the range stay as they are, for screening to name."""
    if image.shape[-1] != 3:
        image = np.moveaxis(image, 0, -1)
    if image.dtype != np.uint8 and _lies_in(image, black, white):
        scaled = (image.astype(np.float32) - black) * (255 / (white - black))
        image = scaled.round().clip(0, 255).astype(np.uint8)
    return image.copy()


def decoded(content: bytes) -> np.ndarray:
    """A PNG or JPEG as uint8 RGB. Raises an OSError if it is damaged."""
    try:
        return np.array(Image.open(io.BytesIO(content)).convert("RGB"))
    except (SyntaxError, Image.DecompressionBombError) as error:
        raise OSError(error) from error


def _lies_in(pixels: np.ndarray, black: int, white: int) -> bool:
    # Standardised images, from about -2 to 2.6, must not pass for dark ones of 0 to 255.
    low, high = float(pixels.min()), float(pixels.max())
    below = OVERSHOOT * min(white - black, high - black)
    return black - below <= low and high <= white + OVERSHOOT * (white - black)


def within(size: Size, largest_side: int | None) -> Size:
    """The size, shrunk in proportion until no side exceeds `largest_side`."""
    factor = min(1, (largest_side or max(size)) / max(size))
    return max(1, round(factor * size[0])), max(1, round(factor * size[1]))


def resized(image: np.ndarray, size: Size) -> np.ndarray:
    if image.shape[:2] == size:
        return image
    return np.array(Image.fromarray(image).resize(size[::-1], Image.Resampling.BILINEAR))

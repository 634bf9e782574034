"""Procedural textures, as arrays of rows, columns and RGB values from 0 to 255."""

import numpy as np
from scipy.ndimage import gaussian_filter

from composer.envs.tabletop.looks import smooth_noise

Colour = tuple[int, int, int]
RED, GREEN, BLUE = (222, 34, 36), (28, 166, 62), (30, 80, 232)
PURPLE, YELLOW, ORANGE = (140, 62, 196), (255, 216, 16), (250, 138, 30)
WHITE, CREAM, PINK = (250, 251, 255), (252, 240, 208), (252, 150, 190)
TEAL, NAVY, CHARCOAL = (48, 178, 184), (28, 44, 110), (44, 46, 54)

SIZE, TABLE_SIZE = 64, 512
V, U = (np.mgrid[:SIZE, :SIZE] + 0.5) / SIZE
"""Texture coordinates. On a turned shape, U runs around it and V along its profile."""
X, Y = 2 * U - 1, 2 * V - 1
MOTIFS = {
    "star": np.hypot(X, Y) < 0.4 + 0.15 * np.cos(5 * np.arctan2(X, Y)),
    "diamond": abs(X) + abs(Y) < 0.52,
    "ring": abs(np.hypot(X, Y) - 0.34) < 0.11,
}
PATTERNS = {
    "stripes": V * 4 % 1 > 0.66,
    "segments": U * 4 % 1 > 0.68,
    "dots": np.hypot(U * 5 % 1 - 0.5, V * 3 % 1 - 0.5) < 0.3,
    "checks": (U * 4 % 1 > 0.5) ^ (V * 3 % 1 > 0.5),
    "zigzag": (V * 3 + 1.2 * abs(U * 5 % 1 - 0.5)) % 1 > 0.68,
    "spiral": (U * 3 + V * 2.5) % 1 > 0.68,
}


def printed(ground: Colour, *layers: tuple[np.ndarray, Colour]) -> np.ndarray:
    """Prints each layer's colour through its mask. Edges are soft, so that they do not shimmer."""
    image = np.full((SIZE, SIZE, 3), ground, float)
    for mask, colour in layers:
        image[mask] = colour
    return gaussian_filter(image, (0.7, 0.7, 0))


def band(low: float, high: float) -> np.ndarray:
    return (low <= V) & (high > V)


def block_face(ground: Colour, border: Colour, motif: str, ink: Colour) -> np.ndarray:
    frame = np.maximum(abs(X), abs(Y)) > 0.88
    return printed(ground, (frame, border), (MOTIFS[motif], ink))


def timber(colour: Colour, size: int, planks: int) -> np.ndarray:
    """Planks along the rows, each with its own tone and wavy growth rings."""
    rng, width = np.random.default_rng(0), size // planks
    rows, columns = np.mgrid[:size, :size]
    plank = rows // width
    along = (columns + rng.integers(size, size=planks)[plank]) % size
    warp = smooth_noise(rng, size, (14, 60))[rows, along]
    rings = np.sin(rows * 0.55 + 4.5 * warp)
    fibres = smooth_noise(rng, size, (0.8, 22))[rows, along]
    shade = 0.024 * rings + 0.018 * fibres + 0.015 * warp + 0.03 * rng.normal(size=planks)[plank]
    shade -= 0.2 * (rows % width == 0) + 0.12 * (along == 0)
    # Dark grain is redder than light grain.
    return (1 + shade[..., None] * [0.9, 1.15, 1.5]) * colour


def oak() -> np.ndarray:
    return timber((214, 178, 132), TABLE_SIZE, planks=8)


def stone() -> np.ndarray:
    """Grey, with pale veins."""
    rng = np.random.default_rng(0)
    clouds = smooth_noise(rng, TABLE_SIZE, 30) + 0.2 * smooth_noise(rng, TABLE_SIZE, 6)
    shade = 1 + 0.04 * clouds + 0.18 * np.exp(-((clouds / 0.1) ** 2))
    shade += 0.03 * smooth_noise(rng, TABLE_SIZE, 1)
    return shade[..., None] * [150, 148, 152]


def gingham() -> np.ndarray:
    """A sage green checked cloth."""
    stripes = np.arange(TABLE_SIZE) // 16 % 2
    dye = gaussian_filter((stripes[:, None] + stripes) / 2, 1, mode="wrap")
    weave = 1 + 0.015 * smooth_noise(np.random.default_rng(0), TABLE_SIZE, 0.8)
    return weave[..., None] * ([212, 216, 198] - dye[..., None] * [64, 44, 56])

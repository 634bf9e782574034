"""The table's surface, the light and the camera: as in training, or changed."""

from dataclasses import dataclass

import mujoco
import numpy as np
from scipy.ndimage import gaussian_filter


@dataclass(frozen=True)
class Change:
    """Which things differ from training. The exam's changes are not those used for tuning."""

    exam: bool = True
    texture: bool = False
    lighting: bool = False
    camera: bool = False


def dress(model: mujoco.MjModel, change: Change) -> None:
    surface = (_checked_cloth if change.exam else _slate) if change.texture else _wood
    texture = surface(np.random.default_rng(0), model.tex_width[0])
    model.tex_data[:] = texture.clip(0, 255).astype(np.uint8).ravel()
    if change.lighting:
        # A dim, warm light from the right; for tuning, a cool one from behind.
        tint = np.array([0.85, 0.75, 0.62] if change.exam else [0.72, 0.8, 0.95])
        model.light_dir[0] = [-0.5, 0.3, -0.81] if change.exam else [0.3, -0.3, -0.9]
        model.light_diffuse[0] *= tint
        model.vis.headlight.ambient[:] *= tint
    if change.camera:
        # 1.5 cm aside and 2 cm along the line of sight, without turning.
        model.camera("static").pos += (
            [0.015, -0.013, 0.015] if change.exam else [-0.015, 0.013, -0.015]
        )


def _noise(rng: np.random.Generator, size: int, blur: float | tuple[float, float]) -> np.ndarray:
    noise = gaussian_filter(rng.normal(size=(size, size)), blur, mode="wrap")
    return noise / noise.std()


def _wood(rng: np.random.Generator, size: int) -> np.ndarray:
    grain = _noise(rng, size, (0.6, 18))
    planks = np.repeat(rng.normal(size=16), size // 16)[:, None]
    shade = 1 + 0.022 * grain + 0.02 * planks
    shade[:: size // 16] *= 0.92
    return shade[..., None] * [216, 190, 152]


def _slate(rng: np.random.Generator, size: int) -> np.ndarray:
    shade = 1 + 0.07 * _noise(rng, size, 5) + 0.05 * _noise(rng, size, 0.7)
    return shade[..., None] * [150, 135, 135]


def _checked_cloth(rng: np.random.Generator, size: int) -> np.ndarray:
    stripes = np.arange(size) // 8 % 2
    shade = 1 - 0.1 * (stripes[:, None] + stripes) + 0.015 * _noise(rng, size, 0.5)
    return shade[..., None] * [178, 196, 165]

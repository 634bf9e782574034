"""What a look decides about the tabletop, and the plain look of `composer/Tabletop-v0`."""

from dataclasses import dataclass
from typing import ClassVar

import mujoco
import numpy as np
from scipy.ndimage import gaussian_filter

from composer.envs.cameras import Camera
from composer.envs.tabletop.distractors import add_plain_shapes, dress_plainly

FINE_SIDE = 512


@dataclass(frozen=True)
class Change:
    """Which things differ from training. The test and validation splits change them differently."""

    is_test: bool = True
    texture: bool = False
    lighting: bool = False
    camera: bool = False


class Look:
    """How the tabletop appears. This one has flat colours, no arm, and a fixed light and camera."""

    sides: ClassVar[dict[str, int]] = {"static": 128, "wrist": 64}
    """Each camera's image size in pixels."""
    distractor_closeness = 0.0
    """Metres by which the distractors cut their distance to the objects."""

    def __init__(self, change: Change) -> None:
        self.change = change

    def compile(self, spec: mujoco.MjSpec) -> mujoco.MjModel:
        """Adds what is only there to be seen, and compiles the scene."""
        add_plain_shapes(spec)
        model = spec.compile()
        _dress(model, self.change)
        return model

    def camera(self, model: mujoco.MjModel, name: str) -> Camera:
        return Camera(model, self.sides[name])

    def fine_camera(self, model: mujoco.MjModel) -> Camera:
        """A large, anti-aliased camera for people."""
        return Camera(model, FINE_SIDE, fine=True)

    def reset(self, model: mujoco.MjModel, rng: np.random.Generator) -> None:
        """Draws an episode's light, camera pose and sensor noise."""

    def dress_distractors(
        self, model: mujoco.MjModel, count: int, split: str, rng: np.random.Generator
    ) -> None:
        dress_plainly(model, count, split, rng)

    def follow(self, model: mujoco.MjModel, data: mujoco.MjData) -> None:
        """Poses the parts that the physics does not move."""

    def sense(self, image: np.ndarray, step: int) -> np.ndarray:
        """What the camera's sensor makes of a rendered image."""
        return image

    def parts(self, model: mujoco.MjModel) -> dict[str, list[int]]:
        """The body ids of each further thing that has a mask."""
        return {}


def _dress(model: mujoco.MjModel, change: Change) -> None:
    surface = (_checked_cloth if change.is_test else _slate) if change.texture else _wood
    texture = surface(np.random.default_rng(0), model.tex_width[0])
    model.tex_data[:] = texture.clip(0, 255).astype(np.uint8).ravel()
    if change.lighting:
        # A dim, warm light from the right; for tuning, a cool one from behind.
        tint = np.array([0.85, 0.75, 0.62] if change.is_test else [0.72, 0.8, 0.95])
        model.light_dir[0] = [-0.5, 0.3, -0.81] if change.is_test else [0.3, -0.3, -0.9]
        model.light_diffuse[0] *= tint
        model.vis.headlight.ambient[:] *= tint
    if change.camera:
        # 1.5 cm aside and 2 cm along the line of sight, without turning.
        model.camera("static").pos += (
            [0.015, -0.013, 0.015] if change.is_test else [-0.015, 0.013, -0.015]
        )


def smooth_noise(
    rng: np.random.Generator, size: int, blur: float | tuple[float, float]
) -> np.ndarray:
    """A square of blurred noise that tiles, with a standard deviation of 1."""
    noise = gaussian_filter(rng.normal(size=(size, size)), blur, mode="wrap")
    return noise / noise.std()


def _wood(rng: np.random.Generator, size: int) -> np.ndarray:
    grain = smooth_noise(rng, size, (0.6, 18))
    planks = np.repeat(rng.normal(size=16), size // 16)[:, None]
    shade = 1 + 0.022 * grain + 0.02 * planks
    shade[:: size // 16] *= 0.92
    return shade[..., None] * [216, 190, 152]


def _slate(rng: np.random.Generator, size: int) -> np.ndarray:
    shade = 1 + 0.07 * smooth_noise(rng, size, 5) + 0.05 * smooth_noise(rng, size, 0.7)
    return shade[..., None] * [150, 135, 135]


def _checked_cloth(rng: np.random.Generator, size: int) -> np.ndarray:
    stripes = np.arange(size) // 8 % 2
    shade = 1 - 0.1 * (stripes[:, None] + stripes) + 0.015 * smooth_noise(rng, size, 0.5)
    return shade[..., None] * [178, 196, 165]

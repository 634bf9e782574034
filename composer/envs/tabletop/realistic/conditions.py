"""An episode's light and camera pose."""

from dataclasses import dataclass

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

Range = tuple[float, float]


@dataclass(frozen=True)
class Lighting:
    azimuth: Range
    """Degrees from which the light comes: 0 is the camera's side and 90 its right."""
    elevation: Range
    brightness: Range
    warmth: Range
    """The share by which red is raised and blue lowered."""


LIGHTING = {
    "train": Lighting((-105, -45), (52, 66), (0.92, 1.08), (-0.04, 0.03)),
    "tune": Lighting((-175, -145), (42, 48), (0.82, 0.88), (-0.16, -0.12)),
    "exam": Lighting((50, 80), (38, 46), (0.76, 0.82), (0.14, 0.18)),
}
DIRECT, AMBIENT, FILL = 0.44, 0.46, 0.2
"""The light that casts shadows, the light from everywhere, and that from the camera."""
CENTRE = np.array([0, 0.12, 0])
"""The middle of the shadow map."""
JITTER, MOVE = (0.01, 0.5), (0.05, 3.0)
"""Metres and degrees: the most in any episode, and exactly those of `camera=True`."""
WORKSPACE = np.array(
    [(x, y, z) for x in (-0.275, 0.275) for y, z in ((-0.275, 0), (0.4, 0.07))], float
)
"""Corners that a moved camera keeps in view."""


def draw_light(model: mujoco.MjModel, lighting: Lighting, rng: np.random.Generator) -> None:
    azimuth, height = np.radians([rng.uniform(*lighting.azimuth), rng.uniform(*lighting.elevation)])
    source = np.cos(height) * np.array([np.sin(azimuth), -np.cos(azimuth), np.tan(height)])
    model.light_pos[0], model.light_dir[0] = CENTRE + 1.5 * source, -source
    warmth = rng.uniform(*lighting.warmth)
    tint = rng.uniform(*lighting.brightness) * np.array([1 + warmth, 1, 1 - warmth])
    model.light_diffuse[0] = DIRECT * tint
    model.vis.headlight.ambient[:] = AMBIENT * tint
    model.vis.headlight.diffuse[:] = FILL * tint


class Tripod:
    """Puts the static camera near the pose that the scene gives it."""

    def __init__(self, model: mujoco.MjModel) -> None:
        self.camera = model.camera("static")
        self.position = self.camera.pos.copy()
        self.rotation = Rotation.from_quat(self.camera.quat, scalar_first=True)

    def draw(self, rng: np.random.Generator, *, moved: bool) -> None:
        """Draws directions until the workspace is in view."""
        metres, degrees = MOVE if moved else rng.random(2) * JITTER
        while True:
            shift, axis = (way / np.linalg.norm(way) for way in rng.normal(size=(2, 3)))
            position = self.position + metres * shift
            rotation = self.rotation * Rotation.from_rotvec(degrees * axis, degrees=True)
            seen = rotation.apply(WORKSPACE - position, inverse=True)
            if abs(seen[:, :2] / seen[:, 2:]).max() < np.tan(np.radians(self.camera.fovy[0] / 2)):
                break
        self.camera.pos, self.camera.quat = position, rotation.as_quat(scalar_first=True)

"""The two cameras, with each episode's light and the sensors' noise."""

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from composer.envs.tabletop.realistic.conditions import Lighting, draw_light
from composer.envs.tabletop.realistic.look import TableCamera, noisy

CAMERAS = ("scene", "wrist")
HEIGHT, WIDTH = 240, 320
USUAL_LIGHT = Lighting((15, 45), (55, 66), (0.92, 1.08), (-0.03, 0.03))
CHANGED_LIGHT = Lighting((140, 190), (40, 50), (0.74, 0.84), (0.1, 0.16))
"""From the other side of the table, lower, dimmer and warmer."""
BUMP = (0.03, 3.0)
"""The metres and degrees by which a bump moves the scene camera, each in a random direction."""
MIDDLE = np.array([0.18, 0, 0])
"""Of the shadow map."""


class Cameras(TableCamera):
    def __init__(self, model: mujoco.MjModel, data: mujoco.MjData) -> None:
        super().__init__(model, (HEIGHT, WIDTH))
        self.data = data
        self.tripod = model.camera("scene")
        self.position = self.tripod.pos.copy()
        self.rotation = Rotation.from_quat(self.tripod.quat, scalar_first=True)
        self.renderer.scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = True

    def reset(self, rng: np.random.Generator, *, bumped: bool) -> None:
        self.noise_seed = int(rng.integers(2**63))
        draw_light(self.model, CHANGED_LIGHT if bumped else USUAL_LIGHT, rng)
        self.model.light_pos[0] = MIDDLE - self.model.light_dir[0]
        metres, degrees = BUMP if bumped else (0, 0)
        shift, axis = (way / np.linalg.norm(way) for way in rng.normal(size=(2, 3)))
        rotation = self.rotation * Rotation.from_rotvec(degrees * axis, degrees=True)
        self.tripod.pos = self.position + metres * shift
        self.tripod.quat = rotation.as_quat(scalar_first=True)
        mujoco.mj_camlight(self.model, self.data)

    def picture(self, name: str, step: int) -> np.ndarray:
        return noisy(self.image(self.data, name), [self.noise_seed, step, CAMERAS.index(name)])

"""Joins the arm, the patterns, the light and the sensor into one look."""

from functools import cache, cached_property
from typing import ClassVar

import mujoco
import numpy as np

from composer.envs.cameras import Camera
from composer.envs.tabletop.looks import FINE_SIDE, Look
from composer.envs.tabletop.realistic import arm, distractors
from composer.envs.tabletop.realistic.conditions import LIGHTING, Tripod, draw_light
from composer.envs.tabletop.realistic.objects import decorate
from composer.envs.tabletop.realistic.workshop import Workshop

SHADOW_MAP = 512
"""Pixels a side. A larger map gives smoother shadows and slower frames."""
SHADOW_REACH = 0.6
"""Metres from the middle of the shadow map to its edge."""
NOISE = 2.5
"""The sensor noise's standard deviation, in levels out of 255."""


class TableCamera(Camera):
    """Keeps the table out of the shadow map, where it would speckle itself with shadow acne."""

    def image(self, data: mujoco.MjData, view: str) -> np.ndarray:
        self.renderer.update_scene(data, view)
        self._table.category = mujoco.mjtCatBit.mjCAT_DECOR  # Decorations cast no shadow.
        return self.renderer.render()

    @cached_property
    def _table(self) -> mujoco.MjvGeom:
        """The scene's first geom. Listing the geoms takes a millisecond, so it is done once."""
        return self.renderer.scene.geoms[0]


class RealisticLook(Look):
    sides: ClassVar[dict[str, int]] = {"static": 192, "wrist": 96}
    distractor_closeness = 0.015

    def compile(self, spec: mujoco.MjSpec) -> mujoco.MjModel:
        shop = Workshop(spec)
        decorate(shop, self.change)
        distractors.add_distractors(shop)
        arm.add_arm(spec)
        model = shop.compile()
        model.vis.map.shadowclip = SHADOW_REACH
        self.tripod = Tripod(model)
        return model

    def camera(self, model: mujoco.MjModel, name: str) -> Camera:
        """Only the static camera draws shadows, which take most of a frame's time."""
        quality = model.vis.quality
        fine, quality.shadowsize = quality.shadowsize, SHADOW_MAP
        camera = TableCamera(model, self.sides[name])
        quality.shadowsize = fine
        camera.renderer.scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = name == "static"
        return camera

    def fine_camera(self, model: mujoco.MjModel) -> Camera:
        return TableCamera(model, FINE_SIDE, fine=True)

    def reset(self, model: mujoco.MjModel, rng: np.random.Generator) -> None:
        self.noise_seed = int(rng.integers(2**63))
        unseen = "exam" if self.change.is_test else "tune"
        draw_light(model, LIGHTING[unseen if self.change.lighting else "train"], rng)
        self.tripod.draw(rng, moved=self.change.camera)

    def dress_distractors(
        self, model: mujoco.MjModel, count: int, split: str, rng: np.random.Generator
    ) -> None:
        distractors.dress_distractors(model, count, split, rng)

    def follow(self, model: mujoco.MjModel, data: mujoco.MjData) -> None:
        arm.pose_arm(model, data)

    def sense(self, image: np.ndarray, step: int) -> np.ndarray:
        """Adds noise that depends only on the episode, the step and the image's size."""
        return noisy(image, [self.noise_seed, step, image.size])

    def parts(self, model: mujoco.MjModel) -> dict[str, list[int]]:
        return {"arm": [model.body(name).id for name in arm.CYLINDERS]}


def noisy(image: np.ndarray, seed: list[int]) -> np.ndarray:
    """The image with a sensor's noise."""
    bank = _noise_bank()
    start = np.random.default_rng(seed).integers(len(bank) - image.size)
    noise = bank[start : start + image.size].reshape(image.shape)
    return (image + noise).clip(0, 255).astype(np.uint8)


@cache
def _noise_bank() -> np.ndarray:
    """Noise to cut frames from, which is far quicker than drawing it for each."""
    return np.random.default_rng(0).normal(0, NOISE, 2**21).round().astype(np.int16)

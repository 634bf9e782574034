"""Offscreen rendering of a MuJoCo scene. Import this before MuJoCo, for its error message."""

import atexit
import weakref
from collections.abc import Mapping

import numpy as np

from composer.system.errors import InputError

NO_RENDERER = (
    "MuJoCo cannot render here ({}). On Debian or Ubuntu, run: "
    "sudo apt-get install libegl1 libegl-mesa0 libgl1-mesa-dri libgl1 libopengl0"
)
HIDDEN = 5
"""A group of geoms or sites that is not drawn."""

try:
    import mujoco
except (AttributeError, ImportError) as error:  # How PyOpenGL's versions say that GL is missing.
    raise InputError(NO_RENDERER.format(error)) from error


class Camera:
    """Renders images of one size. Shadows and anti-aliasing cost ten times the rest."""

    def __init__(
        self,
        model: mujoco.MjModel,
        size: int | tuple[int, int],
        *,
        fine: bool = False,
        smooth: bool = False,
    ) -> None:
        """`size` is the side of a square, or a height and a width.

        A `smooth` image is anti-aliased. A `fine` one also has shadows.
        """
        height, width = (size, size) if isinstance(size, int) else size
        model.vis.quality.offsamples = 4 if fine or smooth else 0
        self.model = model
        try:
            self.renderer = mujoco.Renderer(model, height, width)
        except (AttributeError, ImportError, RuntimeError, mujoco.FatalError) as error:
            raise InputError(NO_RENDERER.format(error)) from error
        self.close = weakref.finalize(self, self.renderer.close)
        atexit.register(self.close)  # Before MuJoCo's own handler takes the GL library away.
        self.renderer.scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = fine
        self.renderer.scene.flags[mujoco.mjtRndFlag.mjRND_REFLECTION] = False

    def image(self, data: mujoco.MjData, view: str) -> np.ndarray:
        # MuJoCo would transform every vertex of the meshes that are out of view too.
        groups = self.model.geom_group.copy()
        if not self.renderer.scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW]:
            self.model.geom_group[~self._may_be_in_view(data, view)] = HIDDEN
        self.renderer.update_scene(data, view)
        self.model.geom_group = groups
        return self.renderer.render()

    def geoms(self, data: mujoco.MjData, view: str) -> np.ndarray:
        """The id of the geom at each pixel, or -1."""
        return self.geoms_and_sites(data, view)[0]

    def geoms_and_sites(self, data: mujoco.MjData, view: str) -> tuple[np.ndarray, np.ndarray]:
        """As `geoms`, and the same for sites."""
        self.renderer.enable_segmentation_rendering()
        ids, kinds = np.moveaxis(self.image(data, view), -1, 0)
        self.renderer.disable_segmentation_rendering()
        is_site = kinds == int(mujoco.mjtObj.mjOBJ_SITE)
        return np.where(is_site, -1, ids), np.where(is_site, ids, -1)

    def masks(
        self, data: mujoco.MjData, view: str, bodies: Mapping[str, str]
    ) -> dict[str, np.ndarray]:
        """By each name, the pixels of that body and of all that hangs from the same root."""
        model, geoms = self.model, self.geoms(data, view)
        roots = np.where(geoms < 0, 0, model.body_rootid[model.geom_bodyid[geoms]])
        return {name: roots == model.body(body).rootid for name, body in bodies.items()}

    def _may_be_in_view(self, data: mujoco.MjData, view: str) -> np.ndarray:
        """Whether each geom's bounding box reaches inside all four sides of the view."""
        camera, boxes = self.model.camera(view), self.model.geom_aabb
        up = np.tan(np.radians(camera.fovy[0]) / 2)
        across = up * self.renderer.width / self.renderer.height
        sides = np.array([[1, 0, -across], [-1, 0, -across], [0, 1, -up], [0, -1, -up]])
        inwards = sides @ data.cam_xmat[camera.id].reshape(3, 3).T
        in_own_frame = inwards @ data.geom_xmat.reshape(-1, 3, 3)
        reach = in_own_frame @ boxes[:, :3, None] + np.abs(in_own_frame) @ boxes[:, 3:, None]
        return ((data.geom_xpos - data.cam_xpos[camera.id]) @ inwards.T + reach[..., 0] > 0).all(1)

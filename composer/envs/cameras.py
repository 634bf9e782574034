"""Offscreen rendering of a MuJoCo scene. Import this before MuJoCo, for its error message."""

import atexit
import weakref

import numpy as np

from composer.system.errors import InputError

NO_RENDERER = (
    "MuJoCo cannot render here ({}). On Debian or Ubuntu, run: "
    "sudo apt-get install libegl1 libegl-mesa0 libgl1-mesa-dri libgl1 libopengl0"
)

try:
    import mujoco
except (AttributeError, ImportError) as error:  # How PyOpenGL's versions say that GL is missing.
    raise InputError(NO_RENDERER.format(error)) from error


class Camera:
    """Renders images of one size. Shadows and anti-aliasing cost ten times the rest."""

    def __init__(
        self, model: mujoco.MjModel, size: int | tuple[int, int], *, fine: bool = False
    ) -> None:
        """`size` is the side of a square, or a height and a width."""
        height, width = (size, size) if isinstance(size, int) else size
        model.vis.quality.offsamples = 4 if fine else 0
        try:
            self.renderer = mujoco.Renderer(model, height, width)
        except (AttributeError, ImportError, RuntimeError, mujoco.FatalError) as error:
            raise InputError(NO_RENDERER.format(error)) from error
        self.close = weakref.finalize(self, self.renderer.close)
        atexit.register(self.close)  # Before MuJoCo's own handler takes the GL library away.
        self.renderer.scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = fine
        self.renderer.scene.flags[mujoco.mjtRndFlag.mjRND_REFLECTION] = False

    def image(self, data: mujoco.MjData, view: str) -> np.ndarray:
        self.renderer.update_scene(data, view)
        return self.renderer.render()

    def geoms(self, data: mujoco.MjData, view: str) -> np.ndarray:
        """The id of the geom at each pixel, or -1."""
        self.renderer.enable_segmentation_rendering()
        ids = self.image(data, view)[..., 0]
        self.renderer.disable_segmentation_rendering()
        return ids

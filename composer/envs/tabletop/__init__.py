"""The built-in world: a gripper, everyday objects and ten kinds of task, on MuJoCo."""

from composer.envs import NO_RENDERER
from composer.errors import InputError

try:
    import mujoco  # noqa: F401
except AttributeError as error:  # How PyOpenGL says that the system has no GL library.
    raise InputError(NO_RENDERER.format(error)) from error

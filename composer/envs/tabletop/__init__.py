"""The built-in world: a gripper, everyday objects and ten kinds of task, on MuJoCo."""

from composer.envs import import_mujoco

import_mujoco()

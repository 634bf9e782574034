"""Meta-World's MT10 tasks, from pixels and a sentence."""

from composer.envs import import_mujoco

import_mujoco()

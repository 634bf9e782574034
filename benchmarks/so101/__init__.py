"""A simulated SO-101 that puts named things in a bowl. Importing this registers `SO101-v0`."""

import gymnasium

import composer.envs  # noqa: F401  It picks a renderer, which must happen before MuJoCo loads.

ID = "SO101-v0"
FPS = 30

# The checker would warn that a camera which is not needed repeats its image.
gymnasium.register(ID, f"{__name__}.env:SO101Env", disable_env_checker=True)

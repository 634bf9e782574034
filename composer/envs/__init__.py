"""Simulated worlds. Importing this package picks a renderer before MuJoCo does."""

import os
import sys

TABLETOP = "composer/Tabletop-v0"
NO_RENDERER = (
    "MuJoCo cannot render here ({}). On Debian or Ubuntu, run: "
    "sudo apt-get install libegl1 libegl-mesa0 libgl1-mesa-dri libgl1 libopengl0"
)

if sys.platform == "linux" and not os.environ.get("DISPLAY"):
    # EGL works through Mesa without a GPU. OSMesa crashes the process when triton loads after it.
    os.environ.setdefault("MUJOCO_GL", "egl")
# Images this small render faster without Mesa's thread pool.
os.environ.setdefault("LP_NUM_THREADS", "0")

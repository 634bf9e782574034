"""Simulated worlds. Importing this package picks a renderer before MuJoCo does."""

import os
import sys

TABLETOP = "composer/Tabletop-v0"

if sys.platform == "linux" and not os.environ.get("DISPLAY"):
    # EGL works through Mesa without a GPU. OSMesa crashes the process when triton loads after it.
    os.environ.setdefault("MUJOCO_GL", "egl")
# Images this small render faster without Mesa's thread pool.
os.environ.setdefault("LP_NUM_THREADS", "0")

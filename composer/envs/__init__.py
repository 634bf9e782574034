"""Simulated environments. Importing this package picks a renderer before MuJoCo does."""

import os
import sys

from composer.system.errors import InputError, suggest

SPLITS = ("train", "tune", "exam")
WORDINGS_OF = {"train": slice(-2), "tune": slice(-2, -1), "exam": slice(-1, None)}
"""Each split's part of a list of sentences for one task."""

if sys.platform == "linux" and not os.environ.get("DISPLAY"):
    # EGL works through Mesa without a GPU.
    os.environ.setdefault("MUJOCO_GL", "egl")
# Images this small render faster without Mesa's thread pool.
os.environ.setdefault("LP_NUM_THREADS", "0")
os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")


def split_number(split: str) -> int:
    """Mixed into seeds, so that no two splits share a start."""
    if split not in SPLITS:
        raise InputError(f"Unknown split '{split}'. {suggest(split, SPLITS)}")
    return SPLITS.index(split)

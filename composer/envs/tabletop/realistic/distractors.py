"""Patterned distractors, most of them in the targets' colours. None is shaped like a target."""

from itertools import product

import mujoco
import numpy as np

from composer.envs.tabletop import MOST_DISTRACTORS
from composer.envs.tabletop.distractors import HIDDEN, split_of_distractor
from composer.envs.tabletop.realistic import patterns as p
from composer.envs.tabletop.realistic.workshop import Profile, Workshop

_ARC = np.linspace(0, np.pi, 7)
PROFILES: dict[str, Profile] = {
    "ball": [(22 * np.sin(a), 22 + 22 * np.cos(a)) for a in _ARC],
    "cone": [(0, 50), (4, 47), (23, 3), (22, 0), (0, 0)],
    "ring": [(17 + 8 * np.sin(2 * a - 2), 8 + 8 * np.cos(2 * a - 2)) for a in _ARC],
    "star": [(0, 22), (26, 12), (26, 2), (0, 0)],
    "egg": [((17 - 3 * np.cos(a)) * np.sin(a), 25 + 25 * np.cos(a)) for a in _ARC],
    "spool": [(0, 36), (20, 36), (20, 31), (9, 26), (9, 10), (21, 5), (21, 0), (0, 0)],
    "mushroom": [(0, 46), (12, 43), (21, 35), (23, 27), (8, 25), (11, 0), (0, 0)],
    "spinning top": [(0, 50), (4, 50), (4, 33), (24, 24), (24, 20), (0, 0)],
}
NOTCHED = {"star": (10, 0.5)}
"""The sides and notch of shapes that are not round."""
SHAPES_OF = {
    "train": ("ball", "cone", "ring", "star"),
    "tune": ("egg", "spool"),
    "exam": ("mushroom", "spinning top"),
}
PATTERNS_OF = {
    "train": ("stripes", "segments", "dots"),
    "tune": ("checks",),
    "exam": ("zigzag", "spiral"),
}
"""No shape or pattern belongs to two splits."""
GROUNDS = {
    "red": p.RED,
    "green": p.GREEN,
    "blue": p.BLUE,
    "purple": p.PURPLE,
    "yellow": p.YELLOW,
    "orange": p.ORANGE,
    "pink": p.PINK,
}
INKS = {"white": p.WHITE, "navy": p.NAVY, "gold": (240, 180, 60)}


def add_distractors(shop: Workshop) -> None:
    """Gives each one every shape, and makes a material of each pattern in each pair of colours."""
    for pattern, ground, ink in product(p.PATTERNS, GROUNDS, INKS):
        image = p.printed(GROUNDS[ground], (p.PATTERNS[pattern], INKS[ink]))
        material = shop.material(f"{ink} {pattern} on {ground}", image)
    for shape, profile in PROFILES.items():
        sides, notch = NOTCHED.get(shape, (10, 0))
        shop.lathe(shape, profile, sides, notch)
        for index in range(MOST_DISTRACTORS):
            shop.attach(f"distractor {index}", shape, material)


def dress_distractors(
    model: mujoco.MjModel, count: int, split: str, rng: np.random.Generator
) -> None:
    """Draws a shape, a pattern and colours for each distractor, and shows the first `count`."""
    for index in range(MOST_DISTRACTORS):
        own = split_of_distractor(index, split)
        choices = (SHAPES_OF[own], PATTERNS_OF[own], tuple(GROUNDS), tuple(INKS))
        worn, pattern, ground, ink = (rng.choice(options) for options in choices)
        for shape in PROFILES:
            geom = model.geom(f"distractor {index} {shape}")
            geom.group[:] = 0 if shape == worn and index < count else HIDDEN
            geom.matid[:] = model.material(f"{ink} {pattern} on {ground}").id

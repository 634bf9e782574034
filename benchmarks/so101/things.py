"""The things on the table: their sizes, their looks and where an episode starts them."""

from typing import NamedTuple

import mujoco
import numpy as np

from composer.envs.tabletop.looks import smooth_noise
from composer.envs.tabletop.realistic import patterns as p
from composer.envs.tabletop.realistic.objects import UNTINTED
from composer.envs.tabletop.realistic.workshop import Workshop

Region = tuple[tuple[float, float], tuple[float, float]]
"""The least and the greatest x and y of a thing's centre, in metres."""
START: Region = ((0.16, -0.17), (0.30, 0.08))
BOWL_START: Region = ((0.14, 0.15), (0.26, 0.21))
ANYWHERE: Region = ((0.12, -0.22), (0.35, 0.22))
GAP = 0.035
"""The least distance between two things, which leaves room for a finger."""


class Thing(NamedTuple):
    region: Region
    height: float
    """Of its centre, when it lies on the table."""
    radius: float
    half_length: float = 0
    """Seen from above, it fits in a capsule of this radius and half length, along its x."""
    turn: float = 180
    """The most degrees between its x and the line from the arm's base."""


THINGS = {
    "bowl": Thing(BOWL_START, 0, 0.072),
    "banana": Thing(START, 0.013, 0.018, 0.038, turn=45),
    "carrot": Thing(START, 0.012, 0.013, 0.035, turn=45),
    "apple": Thing(START, 0.022, 0.022),
    "blue block": Thing(START, 0.015, 0.02),
    "marker": Thing(ANYWHERE, 0.008, 0.008, 0.042),
    "sponge": Thing(ANYWHERE, 0.009, 0.024, 0.012),
    "tennis ball": Thing(ANYWHERE, 0.023, 0.023),
}
TASKS, NEW = ("banana", "apple", "blue block"), "carrot"
"""A task is named after the thing that goes in the bowl."""


WORDINGS = (
    "put the {} in the bowl",
    "pick up the {} and place it in the bowl",
    "move the {} into the bowl",
    "take the {} and set it in the bowl",
    "grab the {} and drop it into the bowl",
)
"""The last two belong to the validation and the test split."""


def draw_layout(rng: np.random.Generator) -> dict[str, tuple[np.ndarray, float]]:
    """Each thing's x and y, and its yaw. It starts over if a thing finds no room."""
    while True:
        layout, taken = {}, np.empty((0, 3))
        for name, thing in THINGS.items():
            places = rng.uniform(*thing.region, (50, 2))
            yaws = np.arctan2(*places.T[::-1]) + np.radians(thing.turn) * rng.uniform(-1, 1, 50)
            axes = thing.half_length * np.stack([np.cos(yaws), np.sin(yaws)], -1)
            spines = places[:, None] + np.linspace(-1, 1, 5)[:, None] * axes[:, None]
            gaps = np.linalg.norm(spines[:, :, None] - taken[:, :2], axis=-1) - taken[:, 2]
            free = np.flatnonzero((gaps >= thing.radius + GAP).all((1, 2)))
            if not free.size:
                break
            layout[name] = places[free[0]], yaws[free[0]]
            taken = np.vstack([taken, np.c_[spines[free[0]], np.full(5, thing.radius)]])
        else:
            return layout


_ARC = np.linspace(0, np.pi, 9)
BROWN, LEAF = (84, 56, 28), (58, 140, 44)
PROFILES = {
    "bowl": [(0, 6), (45, 6), (58, 25), (69, 43), (73, 42), (62, 22), (46, 0)],
    "banana": [
        *[(0, 61), (3, 60), (3, 51), (8, 44), (12, 30), (13, 14), (13, 0), (13, -14)],
        *[(12, -30), (9, -44), (3, -53), (0, -54)],
    ],
    "apple": [
        *[(0, 29), (1.4, 29), (1.2, 16), (8, 20), (16, 17), (21.5, 9), (22.5, 1), (20, -9)],
        *[(14, -18), (7, -22), (0, -20)],
    ],
    "carrot": [
        *[(0, 52), (9, 55), (3, 35), (10, 33), (13, 26), (12.5, 5), (10, -18), (6, -36)],
        (0, -46),
    ],
    "tennis ball": [(23 * np.sin(angle), 23 * np.cos(angle)) for angle in _ARC],
    "marker": [(0, 50), (8, 50), (9, 20), (8, 19), (8, -47), (6, -50), (0, -50)],
}
BANANA_BEND = 7
"""The sideways shift of its surface, in metres, for each square metre of distance along it."""


def decorate(shop: Workshop, present: list[str]) -> None:
    """Gives the table and the things their visible surfaces."""
    shop.spec.geom("table").material = shop.material("table", p.oak())
    table = shop.spec.materials[-1]
    table.texrepeat, table.specular = [4, 4], 0
    rng = np.random.default_rng(0)
    specks, streaks = smooth_noise(rng, p.SIZE, 0.8), smooth_noise(rng, p.SIZE, (9, 0.8))
    mottle = 1 + 0.035 * specks[..., None]
    for name, colour in (("blue block", p.BLUE), ("sponge", p.PINK)):
        geom = shop.spec.geom(name)
        geom.material = shop.material(name, p.printed(colour) * mottle, cube=True)
        geom.rgba = UNTINTED
    seam = abs(p.V - 0.5 - 0.2 * np.sin(4 * np.pi * p.U)) < 0.025
    skins = {
        "bowl": p.printed((228, 234, 240), (p.band(0.5, 0.64), p.TEAL)),
        "banana": p.printed(
            (250, 214, 50),
            (p.band(0, 0.14), (150, 150, 40)),
            (p.band(0, 0.06) | p.band(0.93, 1), BROWN),
            (specks > 2.3, (170, 120, 40)),
        ),
        "apple": p.printed((200, 28, 32), (streaks > 1.1, (220, 84, 44)), (p.band(0, 0.2), BROWN)),
        "carrot": p.printed(
            (250, 116, 20), (streaks.T > 1.2, (214, 88, 14)), (p.band(0, 0.26), LEAF)
        ),
        "tennis ball": p.printed((176, 220, 56), (seam, p.WHITE)) * mottle,
        "marker": p.printed(p.WHITE, (p.band(0, 0.35) | p.band(0.52, 0.66), p.CHARCOAL)),
    }
    for name in filter(skins.__contains__, present):
        shop.lathe(name, PROFILES[name], sides={"bowl": 20, "apple": 12}.get(name, 9))
        if name in ("banana", "carrot", "marker"):
            _lay_down(shop.spec.meshes[-1], bend=BANANA_BEND * (name == "banana"))
        shop.attach(name, name, shop.material(name, skins[name]))


def _lay_down(mesh: mujoco.MjsMesh, bend: float) -> None:
    x, y, z = np.reshape(list(mesh.uservert), (-1, 3)).T
    mesh.uservert = np.stack([z, y + bend * z**2, -x], -1).ravel()

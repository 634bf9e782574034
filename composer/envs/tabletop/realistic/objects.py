"""Patterned surfaces for the table and the objects. Their collision shapes stay as they are."""

import numpy as np

from composer.envs.tabletop.distractors import HIDDEN
from composer.envs.tabletop.looks import Change
from composer.envs.tabletop.realistic import patterns as p
from composer.envs.tabletop.realistic.workshop import Workshop

UNTINTED = (0.5, 0.5, 0.5, 1)
"""The geom colour at which MuJoCo shows the material's own."""
BLOCK_FACES = {
    "red block": (p.RED, p.CREAM, "star", p.YELLOW),
    "green block": (p.GREEN, p.YELLOW, "ring", p.WHITE),
    "blue block": (p.BLUE, p.WHITE, "diamond", p.ORANGE),
}
BOTTLE = [(0, 73), (9, 73), (9, 63), (7.5, 62), (8, 55), (15, 48), (18, 38), (18, -40), (0, -40)]
BOWL = [(0, 4), (42, 4), (54, 31), (57, 33), (60, 31), (46, 0)]
WALNUT = (140, 88, 52)


def decorate(shop: Workshop, change: Change) -> None:
    surface = (p.gingham if change.is_test else p.stone) if change.texture else p.oak
    shop.spec.geom("table").material = shop.material("table", surface())
    table = shop.spec.material("table")
    table.texrepeat, table.specular = [5, 5], 0
    for name, face in BLOCK_FACES.items():
        (geom,) = shop.spec.body(name).geoms
        geom.material, geom.rgba = shop.material(name, p.block_face(*face), cube=True), UNTINTED
    _bottle(shop)
    _bowl(shop)
    _button(shop)
    _cabinet(shop)


def _bottle(shop: Workshop) -> None:
    for geom in shop.spec.body("bottle").geoms:
        geom.group = HIDDEN
    label = p.printed(
        p.PURPLE,
        (p.band(0, 0.14), p.WHITE),
        (p.band(0.5, 0.7), p.CREAM),
        (p.band(0.48, 0.52), p.ORANGE),
        (p.band(0.68, 0.72), p.TEAL),
        (np.hypot(p.U * 5 % 1 - 0.5, (p.V - 0.6) * 7) < 0.3, p.RED),
    )
    shop.lathe("glass", BOTTLE)
    shop.attach("bottle", "glass", shop.material("label", label))


def _bowl(shop: Workshop) -> None:
    shop.spec.geom("bowl").group = HIDDEN
    rim = p.band(0.56, 0.74)
    glaze = p.printed(
        p.WHITE, (rim, p.NAVY), (rim & (p.U * 10 % 1 > 0.6), p.ORANGE), (p.band(0.2, 0.22), p.TEAL)
    )
    shop.lathe("china", BOWL, sides=20)
    shop.attach("bowl", "china", shop.material("glaze", glaze))
    shop.spec.material("glaze").emission = 0.12


def _button(shop: Workshop) -> None:
    ticks = (np.arctan2(p.X, p.Y) * 4 / np.pi % 1 > 0.75, p.WHITE)
    base = shop.material("button base", p.printed(p.CHARCOAL, ticks), cube=True)
    shop.spec.body("button").geoms[0].material = base


def _cabinet(shop: Workshop) -> None:
    walnut = shop.material("walnut", p.timber(WALNUT, p.SIZE, planks=4), cube=True)
    for geom in shop.spec.body("cabinet").geoms:
        geom.material = walnut
    front, floor, *_, handle = shop.spec.body("drawer").geoms
    outline = (abs(p.X) > 0.92) | (abs(p.Y) > 0.8)
    front.material = shop.material("panel", p.printed(p.TEAL, (outline, p.CREAM)), cube=True)
    lining = p.printed(p.CREAM, (p.U * 6 % 1 > 0.6, p.PINK))
    floor.material = shop.material("lining", lining, cube=True)
    handle.rgba = [*np.divide(p.ORANGE, 255), 1]

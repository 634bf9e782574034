"""Copy-paste augmentation: makes any number of training crops from a few labelled frames.

Objects are pasted over each other at many sizes, synthetic objects and shadows are added, and the
background, light and noise vary. So the student also handles objects and scenes that the data
lacks.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor

from perception.augmentation import made_up_backgrounds
from perception.extractors.distilled.labels import BACKGROUND, Labels
from perception.names import ROBOT

SIDE = 96
ZOOM, PASTED_ZOOM, CLOSE_UP = (0.7, 1.45), (0.6, 1.6), 4.0
"""The ranges of zoom for a frame and for pasted objects, and the extra zoom of a close-up."""
MADE_UP_RADIUS = (3.0, 16.0)
"""The range of a synthetic object's radius, in pixels."""
TOUCHING = 10.0
"""Most added objects land about this many pixels from another, since touching objects are hard."""
MADE_UP = 2
"""The most synthetic objects in one crop."""
PASTE_CHANCE, CLOSE_UP_CHANCE, MADE_UP_CHANCE = 0.7, 0.15, 0.5
"""The probabilities that a crop has pasted objects, a close-up, and each synthetic object."""
PASTED_SHARE, TOUCHING_SHARE = 0.75, 0.6
"""The shares of the labelled objects that may be pasted, and of added objects that land nearby."""

Colours = Float[Tensor, "crops 3 side side"]
Owners = Int[Tensor, "crops side side"]
Spots = Float[Tensor, "crops 2"]
"""Positions in pixels, measured from the crop's centre."""


class Crops(NamedTuple):
    colours: Colours
    owner: Owners
    """Numbered as in `Labels.owner`. Pasted objects come after those, and synthetic ones last."""


def draw_crops(labels: Labels, count: int) -> Crops:
    objects, device = len(labels.name), labels.owner.device

    def chance(probability: float) -> Tensor:
        return torch.rand(count, 1, 1, device=device) < probability

    def beside(spot: Tensor) -> Tensor:
        near = spot + TOUCHING * torch.randn_like(spot)
        return near.where(chance(TOUCHING_SHARE)[:, 0], _anywhere(count, device))

    spot = 0.7 * _anywhere(count, device)
    colours, owner = _cut(labels, spot, _log_uniform(count, *ZOOM, device), turn=0.25)
    bare = slice(count * 3 // 8)
    is_object = owner[bare] > BACKGROUND
    colours[bare] = colours[bare].where(is_object[:, None], _backgrounds(colours[bare]))
    owner[bare] = owner[bare] * is_object

    zoom = _log_uniform(count, *PASTED_ZOOM, device) * CLOSE_UP ** chance(CLOSE_UP_CHANCE).flatten()
    paint, pasted = _cut(labels, beside(spot), zoom, turn=0.6)
    is_taken = (torch.rand(objects, device=device) < PASTED_SHARE)[pasted.clamp(min=0)]
    is_over = is_taken & (pasted > BACKGROUND) & chance(PASTE_CHANCE)
    pasted = pasted + objects * (labels.name[pasted] != ROBOT)  # There is only one robot.
    colours, owner = paint.where(is_over[:, None], colours), pasted.where(is_over, owner)

    for number in range(MADE_UP):
        paint, cover = _made_up_objects(beside(spot) if number else _anywhere(count, device))
        cover = cover * chance(MADE_UP_CHANCE)
        colours = colours.lerp(paint, cover[:, None])
        owner = owner.masked_fill(cover > 0.5, 2 * objects + number)
    return Crops(_with_camera_effects(colours), owner)


def _cut(labels: Labels, spot: Spots, zoom: Tensor, turn: float) -> tuple[Colours, Owners]:
    """Cuts crops with a random object at `spot`, so that small ones appear as often as large
    ones."""
    count = len(zoom)
    frames, height, width = labels.owner.shape
    drawn = torch.randint(len(labels.places), (count,), device=zoom.device)
    frame, middle = labels.places[drawn].split([1, 2], 1)
    along, across = _axes(turn * torch.randn_like(zoom), spot)
    flip = torch.randn_like(zoom).sign()
    x = (along * (flip / zoom)[:, None, None] + middle[:, :1, None]).clamp(0.5, width - 0.5)
    y = (across / zoom[:, None, None] + middle[:, 1:, None]).clamp(0.5, height - 0.5)
    y = y + height * frame[..., None]
    # All frames are sampled as one tall image, which saves copying those that are drawn.
    grid = torch.stack([x / width, y / (frames * height)], -1).flatten(0, 1)[None] * 2 - 1
    colours = F.grid_sample(labels.strip, grid, align_corners=False)
    owner = labels.owner.flatten()[y.long() * width + x.long()]
    return colours.view(3, count, SIDE, SIDE).transpose(0, 1), owner.long()


def _made_up_objects(spot: Spots) -> tuple[Colours, Tensor]:
    """Draws a shaded shape between a diamond and a box. Returns its colours and its opacity."""
    count, device = len(spot), spot.device
    random = torch.rand(9, count, 1, 1, device=device)
    along, across = _axes(math.pi * random[0, :, 0, 0], spot)
    radius = _log_uniform(count, *MADE_UP_RADIUS, device)[:, None, None]
    along, across = along / radius, across / (radius * (0.45 + 0.55 * random[1]))
    round_, square = along.hypot(across), along.abs().maximum(across.abs())
    distance = round_.lerp(square, 2 * random[2] - 1)
    waves = (9 * random[3] * along).cos() * (9 * random[4] * across * (random[5] < 0.5)).cos()
    first, second = torch.rand(2, count, 3, 1, 1, device=device)
    paint = second.where((waves > 2 * random[6] - 0.5)[:, None], first)
    shade = 1 + 0.3 * (random[7] - 0.5) * along + 0.5 * (random[8] - 0.5) * across.sign()
    return paint * shade.clamp(0.5, 1.5)[:, None], ((1 - distance) * radius + 0.5).clamp(0, 1)


def _backgrounds(like: Colours) -> Colours:
    """Draws synthetic backgrounds of blotches and grain. Half of them get stripes or checks."""
    count, device = len(like), like.device
    random = torch.rand(5, count, 1, 1, device=device)
    along, across = _axes(math.pi * random[0, :, 0, 0], _anywhere(count, device))
    pitch, duty = _log_uniform(count, 0.15, 1.5, device)[:, None, None], random[1].sqrt() * 0.95
    lines = ((pitch * along).sin() > duty).float() + ((pitch * across).sin() > duty) * (
        random[2] < 0.6
    )
    ink = (random[3] - 0.6)[:, None] + 0.3 * (torch.rand(count, 3, 1, 1, device=device) - 0.5)
    plain = made_up_backgrounds(like.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
    return plain * (1 + 0.5 * ink * (lines * (random[4] < 0.5))[:, None])


def _with_camera_effects(colours: Colours) -> Colours:
    """Adds a shadow, and changes the exposure, the tint, the sharpness and the noise."""
    count, device = len(colours), colours.device
    random = torch.rand(5, count, 1, 1, device=device)
    along, across = _axes(math.pi * random[0, :, 0, 0], _anywhere(count, device))
    half_width, softness = (_log_uniform(count, n, 10 * n, device)[:, None, None] for n in (2, 0.5))
    inside = (half_width - across.abs()).minimum(half_width + 60 * random[1] - along.abs())
    shadow = 1 - (inside / softness).clamp(0, 1) * (0.2 + 0.35 * random[2]) * (random[3] < 0.7)
    light = torch.randn(count, 4, 1, 1, device=device)
    colours = colours * shadow[:, None] * (0.25 * light[:, :1] + 0.1 * light[:, 1:] - 0.05).exp()
    blurred = slice(None, None, 4)
    colours[blurred] = colours[blurred].lerp(
        F.avg_pool2d(colours[blurred], 3, 1, 1, False, False), 0.7
    )
    noise = torch.randn_like(colours[0])
    return (colours + 0.03 * random[4, :, None].square() * noise).clamp(0, 1)


def _axes(angle: Float[Tensor, " crops"], origin: Spots) -> tuple[Tensor, Tensor]:
    """Each pixel's coordinates along two axes that meet at `origin` and are turned by `angle`."""
    steps = torch.arange(SIDE, device=angle.device) - (SIDE - 1) / 2
    x, y = (steps - origin[:, :1])[:, None], (steps - origin[:, 1:])[..., None]
    cos, sin = angle.cos()[:, None, None], angle.sin()[:, None, None]
    return cos * x + sin * y, cos * y - sin * x


def _anywhere(count: int, device: torch.device) -> Spots:
    return SIDE * (torch.rand(count, 2, device=device) - 0.5)


def _log_uniform(count: int, low: float, high: float, device: torch.device) -> Tensor:
    return low * (high / low) ** torch.rand(count, device=device)

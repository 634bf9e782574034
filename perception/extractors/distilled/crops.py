"""Makes endless training crops from a few labelled frames.

Things are pasted over each other at many sizes, made-up things and shadows are added, and the
background, light and noise change. So the student also knows things and scenes that the data lacks.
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
"""The least and most that a frame is enlarged. Some pasted things are `CLOSE_UP` times larger."""
MADE_UP_RADIUS = (3.0, 16.0)
"""Pixels."""
TOUCHING = 10.0
"""Pixels. Most added things land about this far from another, since things that touch are hard."""
MADE_UP = 2
"""Things in each crop, at most."""

Colours = Float[Tensor, "crops 3 side side"]
Owners = Int[Tensor, "crops side side"]
Spots = Float[Tensor, "crops 2"]
"""Pixels from the crop's middle."""


class Crops(NamedTuple):
    colours: Colours
    owner: Owners
    """As `Labels.owner`. Pasted things count on after those, and made-up things after these."""


def draw_crops(labels: Labels, count: int) -> Crops:
    things, device = len(labels.name), labels.owner.device

    def chance(probability: float) -> Tensor:
        return torch.rand(count, 1, 1, device=device) < probability

    def beside(spot: Tensor) -> Tensor:
        near = spot + TOUCHING * torch.randn_like(spot)
        return near.where(chance(0.6)[:, 0], _anywhere(count, device))

    spot = 0.7 * _anywhere(count, device)
    colours, owner = _cut(labels, spot, _log_uniform(count, *ZOOM, device), turn=0.25)
    bare = slice(count * 3 // 8)
    is_thing = owner[bare] > BACKGROUND
    colours[bare] = colours[bare].where(is_thing[:, None], _backgrounds(colours[bare]))
    owner[bare] = owner[bare] * is_thing

    zoom = _log_uniform(count, *PASTED_ZOOM, device) * CLOSE_UP ** chance(0.15).flatten()
    paint, pasted = _cut(labels, beside(spot), zoom, turn=0.6)
    is_taken = (torch.rand(things, device=device) < 0.75)[pasted.clamp(min=0)]
    is_over = is_taken & (pasted > BACKGROUND) & chance(0.7)
    pasted = pasted + things * (labels.name[pasted] != ROBOT)  # There is only one robot.
    colours, owner = paint.where(is_over[:, None], colours), pasted.where(is_over, owner)

    for number in range(MADE_UP):
        paint, cover = _made_up_things(beside(spot) if number else _anywhere(count, device))
        cover = cover * chance(0.5)
        colours = colours.lerp(paint, cover[:, None])
        owner = owner.masked_fill(cover > 0.5, 2 * things + number)
    return Crops(_photographed(colours), owner)


def _cut(labels: Labels, spot: Spots, zoom: Tensor, turn: float) -> tuple[Colours, Owners]:
    """Each crop has a thing at `spot`, so that small things come up as often as large ones."""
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


def _made_up_things(spot: Spots) -> tuple[Colours, Tensor]:
    """A shaded shape between a diamond and a box, plain or in two colours, and its cover."""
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
    """Blotches and grain, with stripes or checks over half of them."""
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


def _photographed(colours: Colours) -> Colours:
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
    """Each pixel's place in a frame that is turned about `origin`, from the crop's middle."""
    steps = torch.arange(SIDE, device=angle.device) - (SIDE - 1) / 2
    x, y = (steps - origin[:, :1])[:, None], (steps - origin[:, 1:])[..., None]
    cos, sin = angle.cos()[:, None, None], angle.sin()[:, None, None]
    return cos * x + sin * y, cos * y - sin * x


def _anywhere(count: int, device: torch.device) -> Spots:
    return SIDE * (torch.rand(count, 2, device=device) - 0.5)


def _log_uniform(count: int, low: float, high: float, device: torch.device) -> Tensor:
    return low * (high / low) ** torch.rand(count, device=device)

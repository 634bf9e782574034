"""How the world model learns from clips of frames, with no labels."""

import torch
from jaxtyping import Bool, Float, UInt8
from torch import Tensor

from perception.dynamics import Path
from perception.pixels import Images, PixelIndex, colours_at, positions_of, random_neighbours
from perception.slots import CENTRE, Slots, is_present
from perception.tracking import aligned, velocity
from perception.world_model import Encode, WorldModel

NEIGHBOURHOOD = 0.015
"""How near, as a share of the image's width, two pixels are to count as side by side."""
CENTRE_WEIGHT = 20
"""A slot's two numbers for position matter more than its many for looks, which mostly flicker."""
PAIRS, PAINTED = 1024, 256
"""Pixels drawn from a frame for the affinity loss, and for the two painting losses."""
SHADES, FEW_PIXELS = 3, 200
"""Steps in each colour channel. A colour with fewer pixels than that gains little by its rarity."""


def world_losses(
    world: WorldModel,
    encode: Encode,
    clips: UInt8[Tensor, "batch time height width 3"],
    state: Float[Tensor, "batch state"],
    actions: Float[Tensor, "batch time-2 action"],
    valid: Bool[Tensor, "batch time-2"],
    self_fed: float,
) -> dict[str, Tensor]:
    """Frame 0 gives velocities, frame 1 is the present, and the rest are to be forecast.

    `self_fed` is the chance that a forecast goes on from its own last step, not from the truth.
    """
    scene = world(now := clips[:, 1], encode)
    with torch.no_grad():
        others = world(torch.cat([clips[:, :1], clips[:, 2:]], 1).flatten(0, 1), encode)
    slots, pixels = (part.unflatten(0, (len(now), -1)) for part in (others.slots, others.pixels))
    foreground = scene.log_odds.sigmoid()
    here = _favouring_rare_colours(now, scene.pixels, foreground)
    nearby = random_neighbours(here, *world.size, NEIGHBOURHOOD)
    both_objects = foreground.gather(1, here) * foreground.gather(1, nearby)

    start = scene.slots.detach()
    later = followed(torch.cat([start[:, None], slots[:, 1:]], 1))[:, 1:]
    seen = is_present(later) & is_present(start)[:, None] & valid[..., None]
    teacher = seen & (torch.rand(seen.shape, device=seen.device) >= self_fed)
    pace = velocity(start, slots[:, 0])
    mean, scale = world.dynamics(start, pace, state, actions, truth=(later, teacher))
    error = (later - mean).abs() / scale + scale.log()
    # Plain likelihood would perfect the many still objects and give up on the few that move.
    weight = scale.detach() * seen[..., None]
    weight[..., CENTRE] *= CENTRE_WEIGHT
    drawn = (mean + scale * torch.randn_like(scale))[:, 0] * is_present(start)[..., None]
    return {
        "background": world.background.loss(now),
        "saliency": world.saliency.loss(now, foreground),
        "affinity": world.affinity.loss(
            colours_at(now, here), colours_at(now, nearby), both_objects
        ),
        "reconstruction": _painting_error(world, scene.slots, now, scene.pixels),
        "forecast": (error * weight).sum() / weight.sum().clamp(min=1e-6),
        "next_frame": _painting_error(world, drawn, clips[:, 2], pixels[:, 1]),
    }


def followed(path: Path) -> Path:
    """Reorders each frame's slots so that an object keeps the slot that it had in the first."""
    frames = [path[:, 0]]
    for found in path.unbind(1)[1:]:
        frames.append(aligned(found, frames[-1]))
    return torch.stack(frames, 1)


def _favouring_rare_colours(images: Images, pixels: PixelIndex, foreground: Tensor) -> PixelIndex:
    """Drawn evenly, two small blocks would too seldom meet as strangers to be told apart."""
    red, green, blue = (colours_at(images, pixels) * (SHADES - 1e-3)).long().unbind(-1)
    shade, weight = (red * SHADES + green) * SHADES + blue, foreground.gather(1, pixels) + 1e-6
    counts = weight.new_zeros(len(shade), SHADES**3).scatter_add(1, shade, weight)
    chance = weight / (counts.gather(1, shade) + FEW_PIXELS)
    return pixels.gather(1, torch.multinomial(chance.nan_to_num(1), PAIRS, replacement=True))


def _painting_error(world: WorldModel, slots: Slots, images: Images, objects: PixelIndex) -> Tensor:
    """Measured on and around the objects, since the background has its own loss."""
    drawn = torch.randint(objects.shape[1], (len(objects), PAINTED), device=objects.device)
    pixels = random_neighbours(objects.gather(1, drawn), *world.size, NEIGHBOURHOOD)
    background = world.background.colour.detach()[
        world.background.scene_of(images)[:, None], pixels
    ]
    painted = world.decoder(slots, positions_of(pixels, *world.size), background)
    return (painted - colours_at(images, pixels)).square().mean()

"""The object-centric world model: images to slots, and slots to their next state."""

from typing import NamedTuple

import torch
from jaxtyping import Float, UInt8
from torch import Tensor, nn

from perception.affinity import Affinity
from perception.background import Background
from perception.decoder import Decoder
from perception.dynamics import Dynamics
from perception.pixels import Features, Images, PixelIndex, colours_at, positions_of, random_neighbours
from perception.slots import NAMED_WIDTH, Attention, SlotReadout, Slots, attend, is_present
from perception.tracking import match

NEIGHBOURHOOD = 0.03
"""How near, as a share of the image's width, two pixels are to count as side by side."""
LOSS_PIXELS = 256


class Scene(NamedTuple):
    slots: Slots
    attention: Attention
    pixels: PixelIndex
    """The pixels that `attention` covers: those least like the background."""
    log_odds: Float[Tensor, "batch all_pixels"]
    """That each pixel of the image shows an object."""

    def reordered(self, order: Tensor) -> "Scene":
        slots, attention = (part.take_along_dim(order[..., None], dim=1) for part in self[:2])
        return self._replace(slots=slots, attention=attention)


class WorldModel(nn.Module):
    def __init__(
        self,
        image_size: tuple[int, int],
        channels: int,
        control_width: int,
        *,
        slots: int,
        appearance: int,
        iterations: int,
        coverage: float,
        reach: float,
    ) -> None:
        super().__init__()
        self.size, self.count, self.iterations = image_size, slots, iterations
        self.coverage, self.reach = coverage, reach
        self.slot_width = NAMED_WIDTH + appearance
        self.background = Background(*image_size)
        self.affinity = Affinity()
        self.readout = SlotReadout(channels, appearance)
        self.decoder = Decoder(self.slot_width)
        self.dynamics = Dynamics(self.slot_width, control_width)

    def forward(self, images: Images, features: Features) -> Scene:
        """Finds the objects in single frames, largest first."""
        # Positions need more than bf16's eight bits.
        with torch.autocast(images.device.type, enabled=False):
            log_odds = self.background(images)
            total = log_odds.shape[1]
            # Grouping learns from the affinity loss alone: reconstruction would split objects.
            with torch.no_grad():
                odds, pixels = log_odds.topk(max(1, round(self.coverage * total)), sorted=False)
                colour, position = colours_at(images, pixels), positions_of(pixels, *self.size)
                keys = torch.cat([self.affinity(colour), position / self.reach], -1)
                attention = attend(keys, odds.sigmoid(), self.count, self.iterations)
            slots = self.readout(attention, position, colour, features, 1 / total)
        return Scene(slots, attention, pixels, log_odds)

    def masks(self, scene: Scene) -> Float[Tensor, "batch slots height width"]:
        attention = scene.attention * is_present(scene.slots)[..., None]
        canvas = attention.new_zeros(*attention.shape[:2], scene.log_odds.shape[1])
        index = scene.pixels[:, None].expand_as(attention)
        return canvas.scatter(2, index, attention).unflatten(2, self.size)

    def loss(
        self,
        clips: UInt8[Tensor, "time batch height width 3"],
        features: Float[Tensor, "time batch channels rows columns"],
        control: Float[Tensor, "time batch control"],
    ) -> dict[str, Tensor]:
        images = clips.flatten(0, 1)
        scene: Scene = self(images, features.flatten(0, 1))
        foreground = scene.log_odds.detach().sigmoid()
        draw = torch.randint(scene.pixels.shape[1], (len(images), LOSS_PIXELS), device=images.device)
        here = scene.pixels.gather(1, draw)
        nearby = random_neighbours(here, *self.size, NEIGHBOURHOOD)
        pair_weight = foreground.gather(1, here) * foreground.gather(1, nearby)

        forecasts, surprise = self._forecast(scene.slots.unflatten(0, clips.shape[:2]), control)
        later = slice(clips.shape[1], None)
        return {
            "background": self.background.loss(scene.log_odds),
            "affinity": self.affinity.loss(colours_at(images, here), colours_at(images, nearby), pair_weight),
            "reconstruction": self._painting_error(scene.slots, images, nearby),
            "forecast": surprise,
            "next_frame": self._painting_error(forecasts, images[later], nearby[later]),
        }

    def _forecast(self, clip: Slots, control: Tensor) -> tuple[Slots, Tensor]:
        """A sample of each next frame's slots, and the Laplace error of the forecasts."""
        previous = slots = clip[0].detach()
        memory, samples, errors, counted = None, [], [], []
        for found, push in zip(clip[1:].detach(), control, strict=False):
            forecast = self.dynamics(slots, previous, push, memory)
            found = found.take_along_dim(match(slots, found)[..., None], dim=1)
            scale = forecast.scale.clamp(min=1e-4)
            errors.append(((found - forecast.mean).abs() / scale + scale.log()).mean(-1))
            counted.append(is_present(slots) & is_present(found))
            samples.append(forecast.sample(torch.randn_like(slots)))
            previous, slots, memory = slots, found, forecast.memory
        weight = torch.stack(counted)
        return torch.cat(samples), (torch.stack(errors) * weight).sum() / weight.sum().clamp(min=1)

    def _painting_error(self, slots: Slots, images: Images, pixels: PixelIndex) -> Tensor:
        background = self.background.colour.detach()[pixels]
        painted = self.decoder(slots, positions_of(pixels, *self.size), background)
        return (painted - colours_at(images, pixels)).square().mean()

"""The object-centric world model: images to slots, and slots to their next state."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import torch
from jaxtyping import Bool, Float
from torch import Tensor, nn

from perception.affinity import Affinity
from perception.background import Background
from perception.decoder import Decoder
from perception.dynamics import Dynamics
from perception.grouping import Attention, TextbookGrouping, attend, patches, seed
from perception.pixels import Features, Images, LogOdds, PixelIndex, colours_at, positions_of
from perception.saliency import Saliency
from perception.slots import APPEARANCE, CENTRE, COLOUR, SIZE, SKEWS, SlotReadout, Slots, is_present
from perception.tracking import match

Encode = Callable[[Images], Features]


class Scene(NamedTuple):
    slots: Slots
    attention: Attention
    pixels: PixelIndex
    """The pixels that `attention` covers: those least like the background."""
    log_odds: LogOdds
    familiar: Bool[Tensor, " batch"]
    """Whether a learned background explains the frame."""


class WorldModel(nn.Module):
    def __init__(
        self,
        image_size: tuple[int, int],
        channels: int,
        state_width: int,
        action_width: int,
        *,
        slots: int,
        appearance: int,
        skew: bool,
        grouping: Literal["affinity", "textbook"],
        iterations: int,
        coverage: float,
        smallest: float,
        reach: float,
        scenes: int,
        neighbours: int,
        position_code: float,
        motion_cue: bool,
    ) -> None:
        super().__init__()
        self.size, self.count, self.iterations = image_size, slots, iterations
        self.coverage, self.reach = coverage, reach
        self.least_pixels = smallest * image_size[0] * image_size[1]
        self.position_code, self.motion_cue = position_code, motion_cue
        self.slot_width = APPEARANCE.start + appearance + SKEWS * skew
        self.pose_columns = [*range(SIZE), *range(APPEARANCE.start + appearance, self.slot_width)]
        self.background = Background(*image_size, scenes)
        self.saliency = Saliency()
        self.affinity = Affinity()
        self.textbook = (
            TextbookGrouping(self.affinity.keys + 2, slots, iterations)
            if grouping == "textbook"
            else None
        )
        self.readout = SlotReadout(channels, appearance, skew)
        self.decoder = Decoder(self.slot_width)
        self.dynamics = Dynamics(self.slot_width, state_width, action_width, neighbours)

    def forward(self, images: Images, encode: Encode, expected: Slots | None = None) -> Scene:
        """Finds the objects in single frames: largest first, or in the order of `expected`."""
        with torch.no_grad(), _full_precision(images):
            log_odds = self.background(images)
            budget = max(1, round(self.coverage * log_odds.shape[1]))
            familiar = (log_odds > 0).sum(-1) <= budget
            if torch.compiler.is_exporting():
                log_odds = log_odds.where(familiar[:, None], self.saliency(images))
            elif not familiar.all():
                log_odds[~familiar] = self.saliency(images[~familiar])
            odds, pixels = log_odds.topk(budget, sorted=False)
        # With the background blanked, an object looks the same on any table.
        features = encode(images * (log_odds > 0).view(-1, *self.size, 1))
        with _full_precision(images):
            colour, position = colours_at(images, pixels), positions_of(pixels, *self.size)
            attention = self._group(colour, position, odds.sigmoid(), expected)
            slots = self.readout(attention, position, colour, features, 1 / log_odds.shape[1])
        if expected is not None:
            order = match(expected, slots, self.position_code)
            slots, attention = (
                slots.take_along_dim(order, dim=1),
                attention.take_along_dim(order, dim=1),
            )
        return Scene(slots, attention, pixels, log_odds, familiar)

    def masks(self, scene: Scene) -> Float[Tensor, "batch slots height width"]:
        attention = scene.attention * is_present(scene.slots)[..., None]
        canvas = attention.new_zeros(*attention.shape[:2], scene.log_odds.shape[1])
        index = scene.pixels[:, None].expand_as(attention)
        return canvas.scatter(2, index, attention).unflatten(2, self.size)

    def _group(
        self, colour: Tensor, position: Tensor, weight: Tensor, expected: Slots | None
    ) -> Attention:
        if self.textbook is not None:
            return self.textbook(self._keys(colour, position), weight)
        # These keys learn from the affinity loss alone: reconstruction would split objects.
        with torch.no_grad():
            seeds = None
            if expected is not None and self.motion_cue:
                colours = ((expected[..., COLOUR] + 1) / 2).clamp(0, 1)
                seeds = self._keys(colours, expected[..., CENTRE]), is_present(expected)
            looks, sizes = patches(torch.cat([colour, (position + 1) / 2], -1), weight)
            tried = self._keys(looks[..., :3], 2 * looks[..., 3:] - 1)
            queries, pixels = seed(tried, sizes, self.count, seeds)
            used = pixels > self.least_pixels
            return attend(self._keys(colour, position), weight, queries, used, self.iterations)

    def _keys(self, colour: Tensor, position: Tensor) -> Tensor:
        return torch.cat([self.affinity(colour), position / self.reach], -1)


def _full_precision(like: Tensor) -> torch.autocast:
    """Positions need more than bf16's eight bits."""
    return torch.autocast(like.device.type, enabled=False)

"""`world.kind: colour`. It learns from frames alone, and needs one camera that stands still."""

from typing import Literal

import torch
from jaxtyping import Bool
from torch import Tensor

from perception.extractors.base import (
    Encode,
    Examples,
    Extractor,
    Frames,
    Inputs,
    Masks,
    State,
    View,
)
from perception.extractors.colour.affinity import Affinity
from perception.extractors.colour.background import Background
from perception.extractors.colour.decoder import Decoder
from perception.extractors.colour.grouping import attend, patches, seed
from perception.extractors.colour.readout import COLOUR, SlotReadout
from perception.extractors.colour.saliency import Saliency
from perception.extractors.slot_attention import SlotAttention
from perception.pixels import (
    Images,
    LogOdds,
    PixelIndex,
    colours_at,
    full_precision,
    positions_of,
    random_neighbours,
    relight,
)
from perception.slots import CENTRE, SIZE, SKEWS, Attention, Slots, is_present

MEDIAN_FRAMES = 255
"""The background is initialised from the median of this many frames."""
FAINTEST = -6.0
"""A pixel with lower log odds of being foreground is left out, which saves most of the work."""
NEIGHBOURHOOD = 0.015
"""Two pixels within this share of the image's width count as adjacent."""
PAIRS, RECONSTRUCTED = 1024, 256
"""How many pixels of a frame the affinity loss samples, and how many reconstruction does."""
SHADES, FEW_PIXELS = 3, 200
"""For oversampling rare colours: the bins for each channel, and a count added to each bin."""
APPEARANCE_NOISE = 0.3
"""The deviation of the noise on the learned appearance while the policy trains."""
UNFAMILIAR_LIMIT = 0.1
"""A run gives advice if the learned background fails on more than this share of the frames."""


class ColourExtractor(Extractor):
    identity = COLOUR

    def __init__(
        self,
        inputs: Inputs,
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
        rarity: float,
        motion_cue: bool,
    ) -> None:
        super().__init__()
        self.size, self.count, self.iterations = inputs.sizes[0], slots, iterations
        self.coverage, self.reach, self.rarity = coverage, reach, rarity
        self.least_pixels, self.motion_cue = smallest * self.size[0] * self.size[1], motion_cue
        self.learned = slice(COLOUR.stop, COLOUR.stop + appearance)
        self.width = self.learned.stop + SKEWS * skew
        self.pose = [*range(SIZE), *range(self.learned.stop, self.width)]
        self.weights = {"background": 1, "saliency": 1, "affinity": 1, "reconstruction": 20}
        self.background = Background(*self.size, scenes)
        self.saliency = Saliency()
        self.affinity = Affinity()
        self.textbook = (
            SlotAttention(self.affinity.keys + 2, slots, iterations)
            if grouping == "textbook"
            else None
        )
        self.readout = SlotReadout(inputs.channels, appearance, skew)
        self.decoder = Decoder(self.width)

    def prepare(self, examples: Examples) -> None:
        self.background.prime(examples.spread(0, MEDIAN_FRAMES)[0], self.coverage, self.rarity)

    def forward(
        self, images: Images, state: State, camera: int, encode: Encode, expected: Slots | None
    ) -> View:
        log_odds, pixels, _ = self._foreground(images)
        # Counting would make a GPU wait, and an exported graph cannot count.
        if images.is_cpu and not torch.compiler.is_exporting():
            count = int((log_odds > FAINTEST).sum(-1).max().clamp(1, pixels.shape[1]))
            pixels = pixels.gather(1, log_odds.gather(1, pixels).topk(count, sorted=False).indices)
        return self._view(images, log_odds, pixels, encode, expected)

    def masks(self, view: View, size: tuple[int, int]) -> Masks:
        attention = view.attention * is_present(view.slots)[..., None]
        canvas = attention.new_zeros(*attention.shape[:2], size[0] * size[1])
        index = view.layout[0][:, None].expand_as(attention)
        return canvas.scatter(2, index, attention).unflatten(2, size)

    def losses(self, frames: Frames, encode: Encode) -> dict[str, Tensor]:
        images = frames.images[0][:, 0]
        log_odds, pixels, _ = self._foreground(images)
        slots, foreground = self._view(images, log_odds, pixels, encode).slots, log_odds.sigmoid()
        here = _favouring_rare_colours(images, pixels, foreground)
        nearby = random_neighbours(here, *self.size, NEIGHBOURHOOD)
        both_objects = foreground.gather(1, here) * foreground.gather(1, nearby)
        return {
            "background": self.background.loss(images),
            "saliency": self.saliency.loss(images, foreground),
            "affinity": self.affinity.loss(
                colours_at(images, here), colours_at(images, nearby), both_objects
            ),
            "reconstruction": self._reconstruction_error(slots, images, pixels),
        }

    def forecast_losses(self, forecast: Slots, images: Images) -> dict[str, Tensor]:
        return {
            "next_frame": self._reconstruction_error(forecast, images, self._foreground(images)[1])
        }

    def jittered(self, slots: Slots) -> Slots:
        colour = 2 * relight((slots[..., COLOUR] + 1) / 2) - 1
        learned = slots[..., self.learned]
        learned = learned + APPEARANCE_NOISE * torch.randn_like(learned)
        parts = slots[..., : COLOUR.start], colour, learned, slots[..., self.learned.stop :]
        return torch.cat(parts, -1)

    def advice(self, images: Images, view: View) -> list[str]:
        unexplained = 1 - float(self._foreground(images)[2].float().mean())
        on_background = (
            f"The learned background does not explain {unexplained:.0%} of the frames. If objects "
            "fill much of the view, raise world.coverage; if the data has several scenes, raise "
            "world.scenes; if this camera moves, use world.kind=distilled."
        )
        return [on_background] * (unexplained > UNFAMILIAR_LIMIT) + super().advice(images, view)

    @torch.no_grad()
    def _foreground(self, images: Images) -> tuple[LogOdds, PixelIndex, Bool[Tensor, " batch"]]:
        """Returns the foreground log odds, the likeliest foreground pixels, and whether a learned
        background fits each frame. Where none does, the saliency network takes over."""
        with full_precision(images):
            log_odds = self.background(images)
            budget = max(1, round(self.coverage * log_odds.shape[1]))
            familiar = (log_odds > 0).sum(-1) <= budget
            # Asking which frames are familiar would make a GPU wait, and ONNX cannot ask.
            if not images.is_cpu or torch.compiler.is_exporting():
                log_odds = log_odds.where(familiar[:, None], self.saliency(images))
            elif not familiar.all():
                log_odds[~familiar] = self.saliency(images[~familiar])
            return log_odds, log_odds.topk(budget, sorted=False).indices, familiar

    def _view(
        self,
        images: Images,
        log_odds: LogOdds,
        pixels: PixelIndex,
        encode: Encode,
        expected: Slots | None = None,
    ) -> View:
        # With the background blanked, an object looks the same on any table.
        features = encode(images * (log_odds > 0).view(-1, *self.size, 1))
        with full_precision(images):
            colour, position = colours_at(images, pixels), positions_of(pixels, *self.size)
            own = log_odds.gather(1, pixels)
            weight = own.sigmoid() * (own > FAINTEST)
            attention = self._group(colour, position, weight, expected)
            slots = self.readout(attention, position, colour, features, 1 / log_odds.shape[1])
        return View(slots, attention, (pixels,))

    def _group(
        self, colour: Tensor, position: Tensor, weight: Tensor, expected: Slots | None
    ) -> Attention:
        if self.textbook is not None:
            return self.textbook(self._keys(colour, position), weight)[1]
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

    def _reconstruction_error(self, slots: Slots, images: Images, objects: PixelIndex) -> Tensor:
        """The squared error on and around the objects. The background has a loss of its own."""
        drawn = torch.randint(
            objects.shape[1], (len(objects), RECONSTRUCTED), device=objects.device
        )
        pixels = random_neighbours(objects.gather(1, drawn), *self.size, NEIGHBOURHOOD)
        scene = self.background.scene_of(images)
        background = self.background.colour.detach()[scene[:, None], pixels]
        painted = self.decoder(slots, positions_of(pixels, *self.size), background)
        return (painted - colours_at(images, pixels)).square().mean()


def _favouring_rare_colours(images: Images, pixels: PixelIndex, foreground: Tensor) -> PixelIndex:
    """Oversamples rare colours. Otherwise two small objects would seldom form a negative pair."""
    red, green, blue = (colours_at(images, pixels) * (SHADES - 1e-3)).long().unbind(-1)
    shade, weight = (red * SHADES + green) * SHADES + blue, foreground.gather(1, pixels) + 1e-6
    counts = weight.new_zeros(len(shade), SHADES**3).scatter_add(1, shade, weight)
    chance = weight / (counts.gather(1, shade) + FEW_PIXELS)
    return pixels.gather(1, torch.multinomial(chance.nan_to_num(1), PAIRS, replacement=True))

"""A slot extractor that gives one slot to each colour of a learned palette: `world.kind=palette`.

It suits only scenes in which each object has one flat colour of its own.
"""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from composer.recipe.extractors import PluginExtractor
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
from perception.pixels import Images, full_precision, grid_positions
from perception.slots import GEOMETRY, Slots, geometry


class PaletteExtractor(Extractor):
    def __init__(self, slots: int, sample_frames: int) -> None:
        super().__init__()
        self.count, self.width = slots, GEOMETRY + 3
        self.identity = slice(GEOMETRY, self.width)  # Objects are told apart by colour.
        self.weights = {"quantisation": 1.0}
        self.sample_frames = sample_frames
        self.palette = nn.Parameter(torch.zeros(1 + slots, 3))  # The background comes first.

    @torch.no_grad()
    def prepare(self, examples: Examples) -> None:
        """Starts from the median colour, then adds whichever is furthest from those so far."""
        images, _ = examples.spread(camera=0, count=self.sample_frames)
        colours = images.flatten(0, 2).to(self.palette) / 255
        self.palette[0] = colours.median(0).values
        for entry in range(1, len(self.palette)):
            gaps = torch.cdist(colours, self.palette[:entry]).amin(1)
            self.palette[entry] = colours[gaps.argmax()]

    def forward(
        self, images: Images, state: State, camera: int, encode: Encode, expected: Slots | None
    ) -> View:
        with full_precision(images):
            nearest = self._errors(images).argmin(-1)
            attention = F.one_hot(nearest, len(self.palette))[..., 1:].mT.float()
            position = grid_positions(images[..., 0])
            shape = geometry(attention, position, pixel_area=1 / len(position))
        slots = torch.cat([shape, self.palette[1:].expand(len(images), -1, -1)], -1)
        is_filled = attention.sum(-1, keepdim=True) > 0
        return View(slots * is_filled, attention, layout=())

    def masks(self, view: View, size: tuple[int, int]) -> Masks:
        return view.attention.unflatten(2, size)

    def losses(self, frames: Frames, encode: Encode) -> dict[str, Tensor]:
        errors = [self._errors(images.flatten(0, 1)).amin(-1).mean() for images in frames.images]
        return {"quantisation": torch.stack(errors).mean()}

    def _errors(self, images: Images) -> Tensor:
        """The squared distance of each pixel from each colour of the palette."""
        return (images.flatten(1, 2)[:, :, None] / 255 - self.palette).square().sum(-1)


class Palette(PluginExtractor):
    uses_encoder = False

    kind: Literal["palette"] = "palette"
    sample_frames: int = 16
    """The palette starts from the colours of this many frames."""

    def build(self, inputs: Inputs) -> PaletteExtractor:
        return PaletteExtractor(self.slots, self.sample_frames)

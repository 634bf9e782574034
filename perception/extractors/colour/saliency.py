"""Finds objects in a scene that was never seen, such as one with another table or light.

An object's colours are rare in a frame and lie close together; a background's are common or
scattered. A small network learns to weigh such cues, from the objects that the learned background
has cut out, set against made-up backgrounds.
"""

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from perception.augmentation import made_up_backgrounds
from perception.pixels import Images, LogOdds, positions_of, relight

BINS = (5, 9, 16)
"""The bins for each colour channel, in each of three histograms."""
LOSS_STRIDE, MEDIAN_STRIDE = 7, 13
"""Only one pixel in so many enters the loss, and the frame's median colour. It saves time."""


class Saliency(nn.Module):
    def __init__(self, width: int = 48) -> None:
        super().__init__()
        self.net = nn.Sequential(
            nn.Linear(6 + 4 * len(BINS), width),
            nn.SiLU(),
            nn.Linear(width, width),
            nn.SiLU(),
            nn.Linear(width, 1),
        )

    def forward(self, images: Images, pixels: slice = slice(None)) -> LogOdds:
        return 4 * self.net(_cues(images / 255, pixels))[..., 0].float()

    def loss(self, images: Images, foreground: Float[Tensor, "batch pixels"]) -> Tensor:
        """Pastes the `foreground` on synthetic backgrounds, and trains the network to find it
        again."""
        real = images / 255
        cutout = foreground.view(*real.shape[:3], 1)
        backdrop = made_up_backgrounds(real)
        staged = relight(backdrop.lerp(real, cutout).flatten(1, 2), strength=2).view_as(real)
        some = slice(int(torch.randint(LOSS_STRIDE, ())), None, LOSS_STRIDE)
        return F.binary_cross_entropy_with_logits(self(255 * staged, some), foreground[:, some])


def _cues(colours: Float[Tensor, "batch height width 3"], pixels: slice) -> Tensor:
    """Each pixel's features: its colour, and how rare and how concentrated that is in the frame."""
    batch, height, width, _ = colours.shape
    colours = colours.flatten(1, 2)
    position = positions_of(torch.arange(height * width, device=colours.device), height, width)
    moments = torch.cat([torch.ones_like(position[:, :1]), position, position.square()], -1)
    some = colours[:, ::MEDIAN_STRIDE]
    # The median, which ONNX has no operator for.
    usual = some.topk((some.shape[1] + 1) // 2, 1, largest=False).values[:, -1:]
    cues = [2 * colours[:, pixels] - 1, 4 * (colours[:, pixels] - usual)]
    for bins in BINS:
        red, green, blue = (colours * (bins - 1e-3)).long().unbind(-1)
        frame = torch.arange(batch, device=colours.device)[:, None]
        cell = ((frame * bins + red) * bins + green) * bins + blue
        sums = moments.new_zeros(batch * bins**3, 5).index_add_(
            0, cell.flatten(), moments.repeat(batch, 1)
        )
        count, total, squares = sums[cell[:, pixels]].split([1, 2, 2], dim=-1)
        spread = ((squares / count - (total / count).square()).clamp(min=0) + 1e-3).sqrt()
        astray = ((position[pixels] - total / count) / spread).norm(dim=-1, keepdim=True)
        cues += [(count / (height * width)).log() / 2 + 2, spread.log() + 2, astray - 1]
    return torch.cat(cues, -1)

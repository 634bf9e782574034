"""Image augmentation: random shifts, and synthetic backgrounds."""

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int, UInt8
from torch import Tensor

Clips = UInt8[Tensor, "batch time height width 3"]


def shifted(clips: Clips, shift: Int[Tensor, "batch 2"]) -> Clips:
    """Moves each clip right and down by whole pixels. The edges repeat into the gap."""
    batch, time, height, width, _ = clips.shape
    columns = (torch.arange(width, device=shift.device) - shift[:, :1]).clamp(0, width - 1)
    rows = (torch.arange(height, device=shift.device) - shift[:, 1:]).clamp(0, height - 1)
    frames = torch.arange(batch * time, device=shift.device).view(batch, time, 1, 1)
    source = (frames * height + rows[:, None, :, None]) * width + columns[:, None, None]
    return clips.reshape(-1, 3).index_select(0, source.flatten()).view_as(clips)


def made_up_backgrounds(like: Float[Tensor, "batch height width 3"]) -> Tensor:
    """Draws backgrounds of two muted colours, in patterns of random scale, sharpness and grain."""
    batch, height, width, _ = like.shape

    def random(*shape: int) -> Tensor:
        return torch.rand(batch, *shape, device=like.device)

    def noise(channels: int) -> Tensor:
        cells = (2 ** (1 + 5.5 * torch.rand(2))).int().tolist()
        grid = F.interpolate(2 * random(channels, *cells) - 1, (height, width), mode="bilinear")
        return grid.permute(0, 2, 3, 1)

    base = 0.2 + 0.65 * random(1, 1, 1) + 0.4 * (random(1, 1, 3) - 0.5)
    other = 0.35 * (random(1, 1, 1) - 0.5) + 0.15 * (random(1, 1, 3) - 0.5)
    pattern = (noise(1) * 30 ** random(1, 1, 1)).clamp(-1, 1)
    return (base + other * pattern + 0.08 * random(1, 1, 1) * noise(1)).clamp(0, 1)

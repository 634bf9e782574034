"""Varies images and slots in training, so that a policy holds up in scenes that are new."""

import torch
import torch.nn.functional as F
from jaxtyping import Int, UInt8
from torch import Tensor

from perception.pixels import relight
from perception.slots import APPEARANCE, COLOUR, Slots, is_present

Clips = UInt8[Tensor, "batch time height width 3"]

APPEARANCE_NOISE = 0.3


def shifted(clips: Clips, shift: Int[Tensor, "batch 2"]) -> Clips:
    """Moves each clip right and down by whole pixels. The edges repeat into the gap."""
    batch, time, height, width, _ = clips.shape
    columns = (torch.arange(width, device=shift.device) - shift[:, :1]).clamp(0, width - 1)
    rows = (torch.arange(height, device=shift.device) - shift[:, 1:]).clamp(0, height - 1)
    frames = torch.arange(batch * time, device=shift.device).view(batch, time, 1, 1)
    source = (frames * height + rows[:, None, :, None]) * width + columns[:, None, None]
    return clips.reshape(-1, 3).index_select(0, source.flatten()).view_as(clips)


def with_decoys(slots: Slots, count: int) -> Slots:
    """Adds objects that are not there: slots of other scenes, in other colours."""
    if not count:
        return slots
    pool = slots.detach().flatten(0, 1)
    drawn = torch.multinomial(is_present(pool) + 1e-6, len(slots) * count, replacement=True)
    decoys = pool[drawn].unflatten(0, (len(slots), count))
    # Far enough to be another thing, and near enough to teach where the border runs.
    colour = decoys[..., COLOUR]
    distance = 0.5 + torch.rand_like(colour[..., :1])
    shift = distance * F.normalize(torch.randn_like(colour), dim=-1)
    shift = torch.where((colour + shift).abs() > 1, -shift, shift)
    decoys[..., COLOUR] = (colour + shift).clamp(-1, 1)
    return torch.cat([slots, decoys], 1)


def relit(slots: Slots, appearance_width: int) -> Slots:
    """The slots roughly as another light would make them."""
    geometry, looks = slots[..., : COLOUR.start], slots[..., APPEARANCE]
    appearance, skew = looks.tensor_split([appearance_width], -1)
    colour = 2 * relight((slots[..., COLOUR] + 1) / 2) - 1
    appearance = appearance + APPEARANCE_NOISE * torch.randn_like(appearance)
    return torch.cat([geometry, colour, appearance, skew], -1) * is_present(slots)[..., None]

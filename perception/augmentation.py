"""Varies slots in training, so that a policy holds up among new things and in new light."""

import torch
import torch.nn.functional as F

from perception.pixels import relight
from perception.slots import APPEARANCE, COLOUR, Slots, is_present

APPEARANCE_NOISE = 0.3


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


def relit(slots: Slots) -> Slots:
    """The slots roughly as another light would make them."""
    geometry, appearance = slots[..., : COLOUR.start], slots[..., APPEARANCE]
    colour = 2 * relight((slots[..., COLOUR] + 1) / 2) - 1
    appearance = appearance + APPEARANCE_NOISE * torch.randn_like(appearance)
    return torch.cat([geometry, colour, appearance], -1) * is_present(slots)[..., None]

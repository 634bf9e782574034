"""The student's losses on labelled crops."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from perception.extractors.distilled.crops import MADE_UP, Crops
from perception.extractors.distilled.labels import BACKGROUND, UNSURE, Labels
from perception.extractors.distilled.student import Maps, cell_positions, descriptors_at, similarity

CELLS, ANCHORS = 256, 48
"""How many cells are sampled from a crop's objects, and how many of those are compared with all."""
EDGE_WEIGHT = 4.0
"""The weight of pixels near an outline. They are few, and decide a small object's mask."""
UNSURE_WEIGHT = 0.2
"""The weight of pixels that the teachers are unsure of. They are labelled as background."""
AREA_POWER = -0.7
"""A cell is sampled in proportion to its object's area to this power. At -1, all objects tie."""


def student_losses(
    maps: Maps, crops: Crops, labels: Labels, namer: Callable[[Tensor], Tensor]
) -> dict[str, Tensor]:
    owner = crops.owner[:, ::2, ::2].flatten(1).clamp(min=BACKGROUND)
    is_whole = (crops.owner[:, 1::2, 1::2].flatten(1) == owner) & (owner > BACKGROUND)
    positions, objects = cell_positions(maps.seed), len(labels.name)
    powers = F.pad(
        torch.cat([positions, positions.square().sum(-1, keepdim=True)], -1), (1, 0), value=1
    )
    sums = powers.new_zeros(len(owner), 2 * objects + MADE_UP, 4).scatter_add(
        1, owner[..., None].expand(-1, -1, 4), powers.expand(len(owner), -1, -1)
    )
    chance = is_whole * sums[..., 0].gather(1, owner) ** AREA_POWER
    cell = torch.multinomial(chance + 1e-12, CELLS, replacement=True)
    owner, counts = owner.gather(1, cell), is_whole.gather(1, cell).float()

    def mean(values: Tensor, weight: Tensor = counts) -> Tensor:
        return (values * weight).sum() / weight.sum().clamp(min=1)

    area, total, squares = sums.take_along_dim(owner[..., None], 1).split([1, 2, 1], -1)
    centre = total / area
    radius = (squares / area - centre.square().sum(-1, keepdim=True)).clamp(min=0.1).sqrt()
    keys = maps.keys.take_along_dim(cell[..., None], 1)
    votes = ((keys[..., -3:-1] - centre) / radius).abs().sum(-1)
    votes = votes + (keys[..., -1:] - radius.log()).abs()[..., 0]

    odds = similarity(keys[:, :ANCHORS], keys).clamp(min=-30)
    same, pairs = (owner[:, :ANCHORS, None] == owner[:, None]).float(), counts[:, :ANCHORS, None]
    errors = F.binary_cross_entropy_with_logits(odds, same, reduction="none")
    # The error stops growing, or the teachers' few gross mistakes would outweigh all else.
    errors = 4 * (errors / 4).log1p()
    gathered = (odds.detach() > 0).float()
    iou = (gathered * same).sum(-1) / gathered.maximum(same).sum(-1)
    seed = maps.seed.flatten(1).gather(1, cell[:, :ANCHORS])
    seeding = F.binary_cross_entropy_with_logits(seed, iou, reduction="none")

    descriptor = descriptors_at(maps, cell)
    # A made-up object has the background's label: no name, and a descriptor of zeros.
    row = (owner % objects).masked_fill(owner >= 2 * objects, BACKGROUND)
    naming = F.cross_entropy(namer(descriptor).mT, labels.name[row] + 1, reduction="none")
    return {
        "foreground": _foreground_loss(F.pixel_shuffle(maps.foreground, 2)[:, 0], crops.owner),
        "grouping": mean(errors, pairs.expand_as(errors)),
        "votes": mean(votes),
        "seeds": mean(seeding, pairs[..., 0]),
        "identity": mean((descriptor - labels.descriptor[row]).square().sum(-1)),
        "names": mean(naming),
    }


def _foreground_loss(log_odds: Tensor, owner: Tensor) -> Tensor:
    truth = (owner > BACKGROUND).float()
    share = F.interpolate(F.avg_pool2d(truth[:, None], 4), scale_factor=4)[:, 0]
    weight = 1 + (EDGE_WEIGHT - 1) * ((share > 0) & (share < 1))
    weight = weight.masked_fill(owner == UNSURE, UNSURE_WEIGHT)
    return F.binary_cross_entropy_with_logits(log_odds, truth, weight)

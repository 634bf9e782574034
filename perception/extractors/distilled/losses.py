"""How the student learns from labelled crops."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from perception.extractors.distilled.crops import MADE_UP, Crops
from perception.extractors.distilled.labels import BACKGROUND, UNSURE, Labels
from perception.extractors.distilled.student import Maps, cell_places, descriptors_at, kinship

CELLS, ANCHORS = 256, 48
"""Drawn from each crop's things, and of those the ones that are compared with all the others."""
EDGE_WEIGHT = 4.0
"""Pixels near an outline are few, and decide a small thing's mask."""
UNSURE_WEIGHT = 0.2
"""What the teachers doubt is background, unless it looks like a thing of other frames."""


def student_losses(
    maps: Maps, crops: Crops, labels: Labels, namer: Callable[[Tensor], Tensor]
) -> dict[str, Tensor]:
    owner = crops.owner[:, ::2, ::2].flatten(1).clamp(min=BACKGROUND)
    is_whole = (crops.owner[:, 1::2, 1::2].flatten(1) == owner) & (owner > BACKGROUND)
    places, things = cell_places(maps.seed), len(labels.name)
    powers = F.pad(torch.cat([places, places.square().sum(-1, keepdim=True)], -1), (1, 0), value=1)
    sums = powers.new_zeros(len(owner), 2 * things + MADE_UP, 4).scatter_add(
        1, owner[..., None].expand(-1, -1, 4), powers.expand(len(owner), -1, -1)
    )
    # Small things get more than their share of the cells, though not as many as large ones.
    chance = is_whole * sums[..., 0].gather(1, owner) ** -0.7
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

    odds = kinship(keys[:, :ANCHORS], keys).clamp(min=-30)
    same, pairs = (owner[:, :ANCHORS, None] == owner[:, None]).float(), counts[:, :ANCHORS, None]
    errors = F.binary_cross_entropy_with_logits(odds, same, reduction="none")
    # The error stops growing, or the teachers' few gross mistakes would outweigh all else.
    errors = 4 * (errors / 4).log1p()
    gathered = (odds.detach() > 0).float()
    iou = (gathered * same).sum(-1) / gathered.maximum(same).sum(-1)
    seed = maps.seed.flatten(1).gather(1, cell[:, :ANCHORS])
    seeding = F.binary_cross_entropy_with_logits(seed, iou, reduction="none")

    descriptor = descriptors_at(maps, cell)
    # A made-up thing has the background's label: no name, and a descriptor of zeros.
    thing = (owner % things).masked_fill(owner >= 2 * things, BACKGROUND)
    naming = F.cross_entropy(namer(descriptor).mT, labels.name[thing] + 1, reduction="none")
    return {
        "foreground": _foreground_loss(F.pixel_shuffle(maps.foreground, 2)[:, 0], crops.owner),
        "grouping": mean(errors, pairs.expand_as(errors)),
        "votes": mean(votes),
        "seeds": mean(seeding, pairs[..., 0]),
        "identity": mean((descriptor - labels.descriptor[thing]).square().sum(-1)),
        "names": mean(naming),
    }


def _foreground_loss(log_odds: Tensor, owner: Tensor) -> Tensor:
    truth = (owner > BACKGROUND).float()
    share = F.interpolate(F.avg_pool2d(truth[:, None], 4), scale_factor=4)[:, 0]
    weight = 1 + (EDGE_WEIGHT - 1) * ((share > 0) & (share < 1))
    weight = weight.masked_fill(owner == UNSURE, UNSURE_WEIGHT)
    return F.binary_cross_entropy_with_logits(log_odds, truth, weight)

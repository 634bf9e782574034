"""Scenes of three painted squares, and teachers that know each square by its paint."""

from collections import Counter

import torch
import torch.nn.functional as F

from perception.extractors.distilled.instances import Proposals

SIZES = {"static": (45, 59), "wrist": (37, 33)}
NAMES = ["robot", "cup", "plate"]
CUP, PLATE = 1, 2
PAINTS = torch.tensor([[30, 30, 220], [220, 30, 30], [30, 220, 30]], dtype=torch.uint8)
"""Of the things with those names."""


def box(top, left, height, width=None, size=(32, 32)):
    mask = torch.zeros(size, dtype=torch.bool)
    mask[top : top + height, left : left + (width or height)] = True
    return mask


def painted(masks, paints):
    image = torch.full((*masks.shape[1:], 3), 200, dtype=torch.uint8)
    for mask, paint in zip(masks, paints, strict=True):
        image[mask] = paint
    return image


def pictures(size, count=4):
    """The three things, each somewhere in its own third of the image."""
    lefts = torch.randint(size[1] - 8, (count, 3)).tolist()
    scenes = [[box(2 + 11 * n, x, 8, size=size) for n, x in enumerate(row)] for row in lefts]
    return torch.stack([painted(torch.stack(masks), PAINTS) for masks in scenes])


def proposals(masks, score, **others):
    score = torch.tensor(score)
    usual = {"quality": torch.ones_like(score), "surroundings": torch.zeros_like(score)}
    usual["names"] = score[:, None] * torch.tensor([0.01, 0.02])
    given = {name: torch.tensor(values) for name, values in others.items()}
    return Proposals(masks=20 * torch.stack(masks).float() - 10, score=score, **usual | given)


def replace_teachers(monkeypatch):
    """Puts teachers that know things by their paint in the real ones' place, and counts calls."""
    calls = Counter()

    class Teachers:
        def __init__(self, *_):
            calls["loads"] += 1

        def queries(self, names):
            return torch.eye(3, len(names))

        def propose(self, image, queries):
            calls["frames"] += 1
            masks = [(image == paint).all(-1) for paint in PAINTS]
            return proposals(masks, [0.9, 0.8, 0.7], names=(0.01 + 0.6 * queries).tolist())

        def describe(self, image, masks):
            return F.normalize(masks.flatten(1) @ image.flatten(0, 1).float(), dim=1)

    monkeypatch.setattr("perception.extractors.distilled.teachers.Teachers", Teachers)
    return calls


class Examples:
    device, bf16 = torch.device("cpu"), False

    def spread(self, camera, count):
        count = min(count, 12)
        return pictures([*SIZES.values()][camera], count), ["put the cup on the plate"] * count

    def cached(self, facts, compute):
        return compute()

    def map(self, work, items, label):
        return map(work, items)

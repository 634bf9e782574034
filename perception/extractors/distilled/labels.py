"""Makes pseudo-labels: the teachers label a few frames, which then vote on each object's name."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float, Int, UInt8
from torch import Tensor

from perception.extractors.base import Examples
from perception.extractors.distilled.instances import Image, Instances, settle
from perception.extractors.distilled.naming import name_objects
from perception.extractors.distilled.student import DESCRIPTOR, Student
from perception.names import ROBOT, UNNAMED, mentions

if TYPE_CHECKING:
    from perception.extractors.distilled.teachers import Teachers

UNSURE, BACKGROUND = -1, 0
NEIGHBOURS, ROUNDS = 6, 3
"""Features are averaged over this many nearest neighbours, for this many rounds."""
QUARTERS = (0.25, 0.25), (0.25, 0.75), (0.75, 0.25), (0.75, 0.75)
"""Points of every frame that crops are also centred on, so that bare background is sampled."""
LEVELS = 4
"""The bins for each channel in a colour histogram."""


@dataclass
class Labels:
    """Objects are numbered from 1, across all frames. Row 0 of each table is the background's."""

    images: UInt8[Tensor, "frames height width 3"]
    """Smaller cameras' frames are padded with their own edges."""
    owner: Int[Tensor, "frames height width"]
    """The number of the object at each pixel, or `BACKGROUND` or `UNSURE`."""
    descriptor: Float[Tensor, "objects descriptor"]
    name: Int[Tensor, " objects"]
    places: Float[Tensor, "places 3"]
    """The frame, x and y of each point that a crop may be centred on."""

    @cached_property
    def strip(self) -> Float[Tensor, "1 3 frames*height width"]:
        return (self.images.flatten(0, 1).permute(2, 0, 1)[None] / 255).contiguous()

    def to(self, device: torch.device) -> "Labels":
        if self.owner.device == device:
            return self
        return Labels(**{name: getattr(self, name).to(device) for name in self.__annotations__})


def label_frames(
    teachers: "Teachers",
    images: Sequence[Image],
    instructions: Sequence[str],
    names: Sequence[str],
    examples: Examples,
) -> Labels:
    queries = teachers.queries(names)
    proposals = list(
        examples.map(lambda image: teachers.propose(image, queries), images, "Labelling frames")
    )
    usual = float(torch.stack([found.score.max() for found in proposals]).median())
    frames = [settle(*pair, usual) for pair in zip(images, proposals, strict=True)]

    def describe(number: int) -> Tensor:
        return teachers.describe(images[number], frames[number].masks.float())

    features = torch.cat([*examples.map(describe, range(len(frames)), "Describing objects")])
    said = torch.tensor([mentions(text, names) for text in instructions]) > 0
    said[:, ~said.any(0)] = True  # The robot, and names that the user has listed.
    return vote(images, frames, features, said)


def vote(
    images: Sequence[Image],
    frames: Sequence[Instances],
    features: Float[Tensor, "objects channels"],
    said: Bool[Tensor, "frames names"],
) -> Labels:
    """Gives each object a descriptor and a name that are consistent across the frames.

    `said` tells whether each frame's instruction mentions each name.
    """
    counts = torch.tensor([len(frame.masks) for frame in frames])
    descriptor, name = torch.zeros(1, DESCRIPTOR), torch.tensor([UNNAMED])
    if len(features):
        colours = torch.cat([_histograms(*pair) for pair in zip(images, frames, strict=True)])
        looks = torch.cat([F.normalize(x - x.mean(0), dim=1) for x in (features, colours)], 1)
        likeness = _likeness(looks)
        descriptor = torch.cat([descriptor, _principal(likeness @ looks)])
        name = torch.cat([name, name_objects(frames, descriptor[1:], likeness, said)])

    # All the robot's parts, in all frames, become the first of them.
    robot = (name == ROBOT).long().argmax()
    descriptor[robot] = F.normalize(descriptor[name == ROBOT].sum(0), dim=0)

    height, width = (max(image.shape[axis] for image in images) for axis in (0, 1))
    padded, owners, places = [], [], []
    for number, (image, frame) in enumerate(zip(images, frames, strict=True)):
        objects = 1 + counts[:number].sum() + torch.arange(len(frame.masks))
        objects = objects.where(name[objects] != ROBOT, robot)
        owner = (frame.masks * objects[:, None, None]).sum(0).masked_fill(frame.unsure, UNSURE)
        rows = torch.arange(height).clamp(max=len(image) - 1)[:, None]
        columns = torch.arange(width).clamp(max=image.shape[1] - 1)
        padded.append(image[rows, columns])
        owners.append(owner[rows, columns].int())
        spots = [mask.nonzero().float().mean(0) for mask in frame.masks]
        spots += [torch.tensor(image.shape[:2]) * torch.tensor([y, x]) for x, y in QUARTERS]
        places += [[number, float(x), float(y)] for y, x in spots]
    return Labels(torch.stack(padded), torch.stack(owners), descriptor, name, torch.tensor(places))


def aligned_with(student: Student, labels: Labels) -> Labels:
    """Rotates the descriptors onto those that a trained student gives the same objects.

    Each labelling has axes of its own, and a policy knows its objects by the student's.
    """
    known = torch.zeros_like(labels.descriptor)
    for image, owner in zip(labels.images, labels.owner, strict=True):
        seen = student(image.permute(2, 0, 1)[None] / 255).descriptor[0]
        objects = owner[::4, ::4].flatten().clamp(min=BACKGROUND).long()
        known.index_add_(0, objects, seen.flatten(1).T)
    left, _, right = torch.linalg.svd(labels.descriptor.T @ F.normalize(known, dim=1))
    return replace(labels, descriptor=labels.descriptor @ left @ right)


def _histograms(image: Image, frame: Instances) -> Float[Tensor, "objects colours"]:
    red, green, blue = (image.long() * LEVELS // 256).flatten(0, 1).unbind(-1)
    colours = F.one_hot((red * LEVELS + green) * LEVELS + blue, LEVELS**3).float()
    return F.normalize(frame.masks.flatten(1).float() @ colours, p=1, dim=1).sqrt()


def _likeness(looks: Float[Tensor, "objects looks"]) -> Float[Tensor, "objects objects"]:
    """Transition probabilities of a short random walk on the nearest-neighbour graph.

    Such a walk tends to stay among the sightings of one object.
    """
    cosines = looks @ looks.T / 2
    nearest, index = cosines.topk(min(NEIGHBOURS + 1, len(looks)))
    step = torch.zeros_like(cosines).scatter(1, index, nearest.clamp(min=1e-3) ** 3)
    return torch.linalg.matrix_power(F.normalize(step, p=1, dim=1), ROUNDS)


def _principal(looks: Float[Tensor, "objects looks"]) -> Float[Tensor, "objects descriptor"]:
    """The main principal components, partly whitened so that no common object dominates them."""
    axes, strength, _ = torch.linalg.svd(F.normalize(looks, dim=1), full_matrices=False)
    kept = (axes * strength.sqrt())[:, :DESCRIPTOR]
    return F.pad(F.normalize(kept, dim=1), (0, DESCRIPTOR - kept.shape[1]))

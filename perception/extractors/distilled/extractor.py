"""`world.kind: distilled`. Teachers label a few frames once, and only their student is kept."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor, nn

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
from perception.extractors.distilled.crops import draw_crops
from perception.extractors.distilled.grouping import (
    Grid,
    Used,
    compete,
    foreground_cells,
    merging,
    seeds,
)
from perception.extractors.distilled.labels import Labels, aligned_with, label_frames
from perception.extractors.distilled.losses import student_losses
from perception.extractors.distilled.steadying import Robot, Steadier
from perception.extractors.distilled.student import (
    DESCRIPTOR,
    Keys,
    Student,
    descriptors_at,
    similarity,
)
from perception.names import ROBOT, UNNAMED
from perception.pixels import Images, full_precision, positions_of, rows_at
from perception.slots import GEOMETRY, SKEWS, Slots, geometry, is_present, pooled, skews

LABELS_VERSION = 2
"""Raise it when the same frames would get other labels, so that no cache keeps the old ones."""
CROPS_PER_SAMPLE = 4
"""The student trains on this many crops for each sample of a batch. The samples themselves train
only the steadier."""
SPARE_SEEDS = 6
"""Seeds beyond the number of slots, for the pieces of large objects, which are then merged."""
LEAST_CELLS = 4
"""An object must cover more cells than this to get a slot. One of 5 x 5 pixels covers six."""
LEAST_CLARITY = 0.5
"""The least mean foreground weight of an object's cells. A fainter patch gets no slot."""
SURE_OF_NAME = 0.6
"""A slot is given a name only if that name has at least this probability."""
IDENTITY_NOISE = 0.06
"""The deviation of the noise that is added to descriptors while the policy trains."""
MASK_POWER = 1.75
"""Maps a foreground probability of 0.5 to 0.3, the mask value from which a slot owns a pixel."""


class Layout(NamedTuple):
    """What masks are drawn from. A view's attention says which queries make up each slot."""

    foreground: Float[Tensor, "batch 4 rows columns"]
    queries: Keys
    used: Used
    keys: Keys
    robot: Grid
    """The mask of the robot's slot."""


class DistilledExtractor(Extractor):
    identity = slice(GEOMETRY, GEOMETRY + DESCRIPTOR)

    def __init__(
        self,
        inputs: Inputs,
        *,
        slots: int,
        frames: int,
        steady: bool,
        skew: bool,
        detector: str,
        segmenter: str,
        describer: str,
    ) -> None:
        super().__init__()
        self.inputs, self.count, self.frames = inputs, slots, frames
        self.skew, self.width = skew, GEOMETRY + DESCRIPTOR + SKEWS * skew
        self.teachers = detector, segmenter, describer
        self.labels: Labels | None = None
        self.trains_steadier = False
        """It needs the teachers to find the robot. In a policy that is fine-tuned it is kept, since
        the positions that the head has learned are measured by it."""
        self.weights = {"foreground": 4, "grouping": 3, "votes": 0.3, "seeds": 0.5}
        self.weights |= {"identity": 2, "names": 0.2, "steadying": 0.1}
        self.student = Student()
        self.namer = nn.Sequential(
            nn.Linear(DESCRIPTOR, 64), nn.ReLU(), nn.Linear(64, 1 + len(inputs.names))
        )
        self.steadier = Steadier(inputs.state) if steady else None

    def prepare(self, examples: Examples) -> None:
        cameras = len(self.inputs.sizes)
        # Further cameras show the same objects again, so each adds half as many frames.
        each = -(-self.frames * (cameras + 1) // (2 * cameras))
        drawn = [examples.spread(camera, each) for camera in range(cameras)]
        images = [image for some, _ in drawn for image in some]
        said, names = [text for _, texts in drawn for text in texts], self.inputs.names

        def label() -> dict:
            # Only here, since acting needs none of the libraries that this imports.
            from perception.extractors.distilled.teachers import Teachers

            teachers = Teachers(*self.teachers, examples.device, examples.bf16)
            return vars(label_frames(teachers, images, said, names, examples))

        facts = [LABELS_VERSION, self.teachers, examples.bf16, names, said, *images]
        self.labels = Labels(**examples.cached(facts, label))
        self.trains_steadier = ROBOT in self.labels.name and not self.student.has_learned
        if self.student.has_learned:
            with _evaluating(self):
                self.labels = aligned_with(self.student, self.labels)

    @torch.no_grad()
    def forward(
        self, images: Images, state: State, camera: int, encode: Encode, expected: Slots | None
    ) -> View:
        with _evaluating(self):
            view = self._find(images)
            if self.steadier and camera == 0:
                shift = self.steadier(_robot(images, view), state)
                shift = F.pad(shift, (0, self.width - 2))[:, None]
                view = view._replace(slots=view.slots - shift * is_present(view.slots)[..., None])
        return view

    def masks(self, view: View, size: tuple[int, int]) -> Masks:
        foreground, queries, used, keys, _ = view.layout
        shares = (view.attention @ compete(queries, used, keys)).unflatten(2, foreground.shape[2:])
        foreground = F.pixel_shuffle(foreground**MASK_POWER, 2)
        masks = F.interpolate(shares, scale_factor=2, mode="bilinear").mul_(foreground)
        return masks.clamp_(max=1)[..., : size[0], : size[1]]

    def losses(self, frames: Frames, encode: Encode) -> dict[str, Tensor]:
        assert self.labels is not None, "`prepare` comes first."
        self.labels = labels = self.labels.to(frames.state.device)
        with full_precision(frames.state):
            crops = draw_crops(labels, CROPS_PER_SAMPLE * len(frames.state))
        maps = self.student(crops.colours)
        with full_precision(frames.state):
            losses = student_losses(maps, crops, labels, self._name_logits)
        if self.steadier and self.trains_steadier:
            images, state = frames.images[0].flatten(0, 1), frames.state.flatten(0, 1)
            with torch.no_grad(), _evaluating(self):
                robot = _robot(images, self._find(images))
            losses["steadying"] = self.steadier.loss(robot, state)
        return losses

    def names(self, slots: Slots) -> Int[Tensor, "*batch slots"]:
        return self._names(slots[..., self.identity]).masked_fill(~is_present(slots), UNNAMED)

    def jittered(self, slots: Slots) -> Slots:
        noise = torch.zeros_like(slots)
        noise[..., self.identity].normal_(0, IDENTITY_NOISE)
        return slots + noise

    def disguised(self, identity: Float[Tensor, "*batch columns"]) -> Tensor:
        """Mixes two descriptors faintly, which is how the student describes an unknown object."""
        own, other = 0.5 * torch.rand(2, *identity.shape[:-1], 1, device=identity.device)
        return own * identity + other * identity.roll(1, 0)

    def advice(self, images: Images, view: View) -> list[str]:
        filled = is_present(view.slots)
        if (share := float(filled.all(1).float().mean())) > 0.5:
            return [f"All slots are taken in {share:.0%} of frames. Raise world.slots."]
        if (share := float((~filled).all(1).float().mean())) > 0.5:
            return [
                f"No object is found in {share:.0%} of frames. Raise stages.world.steps, "
                "or list what is in view in world.names."
            ]
        return []

    def _find(self, images: Images) -> View:
        """Runs the student, groups its cells around seeds, merges the pieces and pools the
        slots."""
        maps = self.student(images.permute(0, 3, 1, 2) / 255)
        with full_precision(images):
            foreground, (rows, columns) = maps.foreground.sigmoid(), maps.seed.shape[1:]
            # Faint foreground all over the image would add up, and pull the centres about.
            grid = (1.25 * foreground.mean(1) - 0.25).clamp(min=0)
            cell = foreground_cells(grid)
            weight, keys = grid.flatten(1).gather(1, cell)[:, None], rows_at(maps.keys, cell)
            descriptors = descriptors_at(maps, cell)

            queries, used = seeds(maps, grid, self.count + SPARE_SEEDS)
            queries = pooled(compete(queries, used, keys) * weight, keys)
            attention = compete(queries, used, keys) * weight
            is_robot = self._names(pooled(attention, descriptors)) == ROBOT
            same = (similarity(queries, queries) > 0) | (is_robot[:, :, None] & is_robot[:, None])
            members = merging(same & used[:, :, None] & used[:, None])

            mass, clarity = (members @ (attention @ F.pad(weight.mT, (1, 0), value=1))).unbind(-1)
            is_object = (mass > LEAST_CELLS) & (clarity > LEAST_CLARITY * mass)
            rank = is_object * torch.arange(is_object.shape[1], 0, -1, device=is_object.device)
            rank, kept = rank.topk(self.count)
            members = rows_at(members, kept) * (rank > 0)[..., None]

            attention = members @ attention
            position = positions_of(cell, rows, columns)
            shape = geometry(attention, position, 1 / (rows * columns))
            parts = [shape, pooled(attention, descriptors)]
            parts += [skews(attention, position, shape)] if self.skew else []
            slots = torch.cat(parts, -1) * (rank > 0)[..., None]
            on_robot = (self.names(slots) == ROBOT).float()[:, None] @ attention
            robot = torch.zeros_like(grid).flatten(1).scatter(1, cell, on_robot[:, 0]).view_as(grid)
        return View(slots, members, Layout(foreground, queries, used, maps.keys, robot))

    def _name_logits(self, descriptor: Tensor) -> Tensor:
        """The logits of having no name, and then of each name."""
        return self.namer(4 * descriptor)

    def _names(self, descriptor: Tensor) -> Tensor:
        chance, name = self._name_logits(descriptor).softmax(-1).max(-1)
        return (name - 1).masked_fill(chance < SURE_OF_NAME, UNNAMED)


def _robot(images: Images, view: View) -> Robot:
    """The steadier's input: the robot's mask and its colours, at the student's resolution."""
    colours = images[:, ::2, ::2].permute(0, 3, 1, 2) / 255
    return F.pad(colours, (0, 0, 0, 0, 1, 0), value=1) * Layout(*view.layout).robot[:, None]


@contextmanager
def _evaluating(module: nn.Module) -> Iterator[None]:
    """Switches to eval mode, or batch statistics would make a frame's slots depend on its batch."""
    if was_training := module.training:
        module.eval()
    try:
        yield
    finally:
        if was_training:
            module.train()

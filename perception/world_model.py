"""The object-centric world model: images to slots, and slots to their next state.

An extractor finds each camera's slots. Tracking and dynamics are the same for every extractor.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn
from torch.utils._pytree import tree_map

from perception.dynamics import Dynamics, Path
from perception.extractors.base import Encode, Extractor, Masks, State, View
from perception.pixels import Images
from perception.slots import CENTRE, GEOMETRY, Slots, is_present
from perception.tracking import Tracker

CENTRE_WEIGHT = 20
"""The weight of position in the forecast loss. The many appearance columns are mostly noise."""


class Scene(NamedTuple):
    slots: Slots
    """All cameras' slots in a row. With several cameras, each slot ends in its camera's one-hot
    code."""
    views: list[View]

    def first(self) -> "Scene":
        """The batch's first frame, as a batch of one."""
        return tree_map(lambda part: part[:1], self)


class WorldModel(nn.Module):
    looks: Int[Tensor, " columns"]
    """The columns of a slot that describe its object's appearance, whatever its position."""

    def __init__(
        self,
        extractor: Extractor,
        sizes: dict[str, tuple[int, int]],
        state_width: int,
        action_width: int,
        *,
        neighbours: int,
        position_code: float,
    ) -> None:
        """`sizes` are the height and width of each camera that gives slots."""
        super().__init__()
        self.extractor, self.sizes, self.position_code = extractor, sizes, position_code
        self.count = extractor.count * len(sizes)
        self.slot_width = extractor.width + len(sizes) * (len(sizes) > 1)
        codes = range(extractor.width, self.slot_width)
        self.tracker = Tracker([*range(extractor.width)[extractor.identity], *codes])
        looks = torch.tensor([*range(CENTRE.stop, GEOMETRY), *self.tracker.identity])
        self.register_buffer("looks", looks, persistent=False)
        self.dynamics = Dynamics(self.slot_width, state_width, action_width, neighbours)

    def forward(
        self, images: Sequence[Images], state: State, encode: Encode, expected: Slots | None = None
    ) -> Scene:
        """Finds the slots of single frames, and orders them to match the `expected` slots."""
        slots, views, count = [], [], self.extractor.count
        for camera, frames in enumerate(images):
            before = None if expected is None else expected.narrow(1, camera * count, count)
            view = self.extractor(frames, state, camera, encode, before)
            found = view.slots
            if len(images) > 1:
                code = F.pad(is_present(found)[..., None], (camera, len(images) - camera - 1))
                found = torch.cat([found, code], -1)
            if before is not None:
                order = self.tracker.match(before, found, self.position_code)
                found, own, attention = (x.take_along_dim(order, 1) for x in (found, *view[:2]))
                view = View(own, attention, view.layout)
            slots.append(found)
            views.append(view)
        return Scene(torch.cat(slots, 1), views)

    def masks(self, scene: Scene) -> dict[str, Masks]:
        """Each camera's masks, one for each of that camera's slots."""
        return {
            camera: self.extractor.masks(view, size)
            for (camera, size), view in zip(self.sizes.items(), scene.views, strict=True)
        }

    def by_camera(self, slots: Slots) -> list[Bool[Tensor, "batch slots"]]:
        """For each camera, which slots hold an object that it sees."""
        if len(self.sizes) == 1:
            return [is_present(slots)]
        return list((slots[..., self.extractor.width :] > 0.5).unbind(-1))

    def jittered(self, slots: Slots) -> Slots:
        """Augments the slots' appearance for training. Empty slots stay empty."""
        return self.extractor.jittered(slots) * is_present(slots)[..., None]

    def with_decoys(self, slots: Slots, count: int) -> Slots:
        """Appends `count` distractor slots, taken from other samples and given another identity."""
        if not count:
            return slots
        pool, identity = slots.detach().flatten(0, 1), self.extractor.identity
        drawn = torch.multinomial(is_present(pool) + 1e-6, len(slots) * count, replacement=True)
        decoys = pool[drawn].unflatten(0, (len(slots), count))
        decoys[..., identity] = self.extractor.disguised(decoys[..., identity])
        return torch.cat([slots, decoys], 1)

    def forecast_loss(
        self,
        clip: Path,
        state: State,
        actions: Float[Tensor, "batch time-2 action"],
        valid: Bool[Tensor, "batch time-2"],
        self_fed: float,
    ) -> tuple[Tensor, Slots]:
        """Returns the dynamics' loss, and a sample of the next slots.

        The clip's frame 0 gives velocities, frame 1 is the present, and the rest are predicted.
        `self_fed` is the probability that a step continues from its own prediction.
        """
        start, later = clip[:, 1], self.tracker.followed(clip[:, 1:])[:, 1:]
        seen = is_present(later) & is_present(start)[:, None] & valid[..., None]
        teacher = seen & (torch.rand(seen.shape, device=seen.device) >= self_fed)
        velocity = self.tracker.velocity(start, clip[:, 0])
        mean, scale = self.dynamics(start, velocity, state, actions, truth=(later, teacher))
        error = (later - mean).abs() / scale + scale.log()
        # Weighted by the scale (beta-NLL). Plain likelihood would neglect the few moving objects.
        weight = scale.detach() * seen[..., None]
        weight[..., CENTRE] *= CENTRE_WEIGHT
        drawn = (mean + scale * torch.randn_like(scale))[:, 0] * is_present(start)[..., None]
        return (error * weight).sum() / weight.sum().clamp(min=1e-6), drawn

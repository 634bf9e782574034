"""The interface of a slot extractor: prepare from data, compute losses, turn images into slots."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int, UInt8
from torch import Tensor, nn

from perception import health
from perception.names import UNNAMED
from perception.pixels import Features, Images
from perception.slots import SIZE, Attention, Slots

Encode = Callable[[Images], Features]
"""The recipe's image encoder."""
State = Float[Tensor, "batch state"]
"""The robot's proprioception, normalised."""
Masks = Float[Tensor, "batch slots height width"]
Item = TypeVar("Item")
Result = TypeVar("Result")

COLLAPSED_LIMIT, TILING_LIMIT = 0.5, 0.35
"""The values of the measures in `health` above which a run gives advice."""


class Inputs(NamedTuple):
    """What an extractor is built for. It all comes from the data and the encoder."""

    sizes: Sequence[tuple[int, int]]
    """The height and width of each camera that gives slots."""
    state: int
    """The width of the robot's proprioception."""
    channels: int
    """The number of channels in the encoder's features."""
    names: Sequence[str]
    """The names that a slot may be given."""


class View(NamedTuple):
    """The slots that were found in one camera's images, and what their masks are drawn from."""

    slots: Slots
    attention: Attention
    """Each slot's weight on the pixels, or on whatever else the extractor groups."""
    layout: tuple[Tensor, ...]
    """Whatever else the extractor needs to draw the masks, with the batch first."""


class Frames(NamedTuple):
    """Several frames from each of some episodes."""

    images: Sequence[UInt8[Tensor, "batch time height width 3"]]
    """For each camera that gives slots."""
    state: Float[Tensor, "batch time state"]


class Examples(Protocol):
    """An extractor's access to the training data before training, with a cache and a thread
    pool."""

    device: torch.device
    bf16: bool

    def spread(self, camera: int, count: int) -> tuple[Images, list[str]]:
        """Returns `count` frames, spaced evenly over the data, and their instructions."""

    def cached(self, facts: Sequence[Any], compute: Callable[[], dict]) -> dict:
        """Returns the tensors that `compute` gives, cached on disk under a digest of `facts`."""

    def map(
        self, work: Callable[[Item], Result], items: Sequence[Item], label: str
    ) -> Iterator[Result]:
        """Applies `work` to each item on all cores, and shows a progress bar."""


class Extractor(nn.Module, ABC):
    count: int
    """The number of slots for each camera."""
    width: int
    identity: slice
    """The columns that identify an object. Two views of one object should be less than 0.4 apart in
    them, and two objects about 1."""
    weights: dict[str, float]
    """The weight of each of its losses in their sum, which a recipe calls `slots`."""
    pose: Sequence[int] = range(SIZE)
    """The columns that hold an object's position and orientation."""

    def prepare(self, examples: Examples) -> None:
        """Runs once before training, for what is computed from the data and not learned."""

    @abstractmethod
    def forward(
        self, images: Images, state: State, camera: int, encode: Encode, expected: Slots | None
    ) -> View:
        """Finds the objects in single frames. `expected` are the slots that were forecast."""

    @abstractmethod
    def masks(self, view: View, size: tuple[int, int]) -> Masks:
        """Draws each slot's mask at the image size `size`, with values from 0 to 1."""

    @abstractmethod
    def losses(self, frames: Frames, encode: Encode) -> dict[str, Tensor]:
        """The named losses. `frames` holds two frames of each episode, any time apart."""

    def forecast_losses(self, forecast: Slots, images: Images) -> dict[str, Tensor]:
        """Optional losses that compare forecast slots with the image that followed."""
        return {}

    def names(self, slots: Slots) -> Int[Tensor, "*batch slots"]:
        """Each slot's index into `Inputs.names`, or `UNNAMED`."""
        return torch.full_like(slots[..., 0], UNNAMED, dtype=torch.long)

    def jittered(self, slots: Slots) -> Slots:
        """Augments slots for training, roughly as another light or background would change them."""
        return slots

    def disguised(self, identity: Float[Tensor, "*batch columns"]) -> Tensor:
        """Makes a decoy's identity: another object's, but near enough to be a hard negative."""
        distance = 0.5 + torch.rand_like(identity[..., :1])
        shift = distance * F.normalize(torch.randn_like(identity), dim=-1)
        shift = torch.where((identity + shift).abs() > 1, -shift, shift)
        return (identity + shift).clamp(-1, 1)

    def advice(self, images: Images, view: View) -> list[str]:
        """Says which settings to change if the slots of these frames do not look like objects."""
        masks = self.masks(view, (images.shape[1], images.shape[2]))
        remedy = "Raise stages.world.steps, or use world.kind=distilled."
        signs = [
            (health.collapsed(masks), COLLAPSED_LIMIT, "have collapsed in {:.0%} of frames"),
            (health.blind_borders(masks, images), TILING_LIMIT, "tile the image: {:.0%} of their outlines follow no edge"),  # noqa: E501
            (health.region_bound(view.slots, self.identity), TILING_LIMIT, "tile the image: each keeps to one region"),  # noqa: E501
        ]  # fmt: skip
        return [
            f"The slots {text.format(share)}. {remedy}"
            for share, limit, text in signs
            if share > limit
        ]

"""What every slot extractor does: prepare from data, give losses, and turn images into slots."""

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


class Inputs(NamedTuple):
    """What an extractor is built for. It all comes from the data and the encoder."""

    sizes: Sequence[tuple[int, int]]
    """The height and width of each camera that gives slots."""
    state: int
    channels: int
    """Of the encoder's features."""
    names: Sequence[str]
    """That a slot may get."""


class View(NamedTuple):
    """What was found in one camera's images."""

    slots: Slots
    attention: Attention
    """Each slot's share in the pixels, or in whatever the extractor groups."""
    layout: tuple[Tensor, ...]
    """Whatever else the extractor needs to draw the masks, with the batch first."""


class Frames(NamedTuple):
    """Several frames from each of some episodes."""

    images: Sequence[UInt8[Tensor, "batch time height width 3"]]
    """For each camera that gives slots."""
    state: Float[Tensor, "batch time state"]


class Examples(Protocol):
    """The training data as an extractor may see it before training, and help with slow work."""

    device: torch.device
    bf16: bool

    def spread(self, camera: int, count: int) -> tuple[Images, list[str]]:
        """Frames from all over the data, and their instructions."""

    def cached(self, facts: Sequence[Any], compute: Callable[[], dict]) -> dict:
        """The tensors that `compute` gives, kept on disk under the facts that decide them."""

    def map(
        self, work: Callable[[Item], Result], items: Sequence[Item], label: str
    ) -> Iterator[Result]:
        """On all cores, with a progress bar."""


class Extractor(nn.Module, ABC):
    count: int
    """The slots of one camera."""
    width: int
    identity: slice
    """The columns that tell things apart: under 0.4 from the same thing's, and 1 from another's."""
    weights: dict[str, float]
    """Of its losses, in the sum that a recipe calls `slots`."""
    pose: Sequence[int] = range(SIZE)
    """The columns that tell where a thing is and which way it lies."""

    def prepare(self, examples: Examples) -> None:
        """Takes from the data what gradients cannot give."""

    @abstractmethod
    def forward(
        self, images: Images, state: State, camera: int, encode: Encode, expected: Slots | None
    ) -> View:
        """Finds the things in single frames. `expected` are the slots that were forecast."""

    @abstractmethod
    def masks(self, view: View, size: tuple[int, int]) -> Masks: ...

    @abstractmethod
    def losses(self, frames: Frames, encode: Encode) -> dict[str, Tensor]:
        """`frames` holds two moments of each episode, any time apart."""

    def forecast_losses(self, forecast: Slots, images: Images) -> dict[str, Tensor]:
        """For an extractor that can hold forecast slots against the image that followed."""
        return {}

    def names(self, slots: Slots) -> Int[Tensor, "*batch slots"]:
        """Each slot's place among `Inputs.names`, or `UNNAMED`."""
        return torch.full_like(slots[..., 0], UNNAMED, dtype=torch.long)

    def jittered(self, slots: Slots) -> Slots:
        """The slots roughly as another light or another table would make them."""
        return slots

    def disguised(self, identity: Float[Tensor, "*batch columns"]) -> Tensor:
        """Far enough to be another thing's, and near enough to teach where the border runs."""
        distance = 0.5 + torch.rand_like(identity[..., :1])
        shift = distance * F.normalize(torch.randn_like(identity), dim=-1)
        shift = torch.where((identity + shift).abs() > 1, -shift, shift)
        return (identity + shift).clamp(-1, 1)

    def advice(self, images: Images, view: View) -> list[str]:
        """What to change, if the slots of these frames do not look like objects."""
        masks = self.masks(view, (images.shape[1], images.shape[2]))
        remedy = "Raise stages.world.steps, or use world.kind=distilled."
        signs = [
            (health.collapsed(masks), 0.5, "have collapsed in {:.0%} of frames"),
            (health.blind_borders(masks, images), 0.35, "tile the image: {:.0%} of their outlines follow no edge"),  # noqa: E501
            (health.place_bound(view.slots, self.identity), 0.35, "tile the image: each keeps to one region"),  # noqa: E501
        ]  # fmt: skip
        return [
            f"The slots {text.format(share)}. {remedy}"
            for share, limit, text in signs
            if share > limit
        ]

"""The `data` section: which demonstrations to train on, and how to read them."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveFloat

from composer.recipe.section import Section, Share, Side
from composer.system import limits
from composer.system.folders import is_hub_id


def absolute(path: str) -> str:
    """So that a run's saved recipe finds its data from any folder."""
    return str(Path(path).expanduser().absolute())


Root = Annotated[
    str, Field(min_length=1), AfterValidator(lambda n: n if is_hub_id(n) else absolute(n))
]


class Mixed(Section):
    root: Root
    """A further dataset."""
    weight: PositiveFloat = 1.0
    """How often it is drawn against `data.root`, whatever their sizes."""


class Data(Section):
    root: Root | None = None
    """A folder, an HDF5 file or a Hub id. A relative path counts from the working folder."""
    mix: list[Mixed] = []
    """Further datasets, with the same cameras and widths."""
    record: str = "tabletop"
    """The world to record in when there is no root."""
    demonstrations: Annotated[int, Field(ge=1, le=limits.EPISODES)] | None = None
    """How many to record."""
    fraction: Annotated[float, Field(gt=0, le=1)] = 1.0
    """The share of the training episodes to use."""
    held_out: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """The share of episodes kept from training, where the dataset has no split of its own."""
    play: Share = 0.0
    """The share of CALVIN's unannotated frames that the world model also learns from."""
    cameras: Annotated[list[str], Field(min_length=1)] | None = None
    """Null takes all. The first is the one that traces show."""
    largest_side: Side | None = None
    """Larger images are shrunk to this, in training and in acting."""
    further_side: Side | None = None
    """The same for the cameras after the first, if they are to be smaller."""
    state: list[str] = []
    """The LeRobot or HDF5 fields that make up the state. Name only what the robot can sense."""
    action_offset: NonNegativeInt = 0
    """Pairs each observation with the action this many rows later."""
    faults: Literal["refuse", "skip"] = "refuse"
    """What to do about episodes with a harmful fault."""
    judge_cameras: bool = True
    """Whether a black or frozen camera counts as one."""

    def side_of(self, camera: int) -> int | None:
        """The largest side of the camera at this place."""
        return min(filter(None, [self.largest_side, camera and self.further_side]), default=None)

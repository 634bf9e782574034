"""The `data` section: which demonstrations to train on, and how to read them."""

import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, FiniteFloat, NonNegativeInt, PositiveFloat

from composer.recipe.section import Section, Share, Side
from composer.system import limits
from composer.system.hub_ids import is_hub_id

EPISODE_CHOICE = re.compile(r"(not )?(\d+)(?:-(\d+))?")


def absolute(path: str) -> str:
    """Makes a path absolute, so that a run's saved recipe finds its data from any folder."""
    return str(Path(path).expanduser().absolute())


Root = Annotated[
    str, Field(min_length=1), AfterValidator(lambda n: n if is_hub_id(n) else absolute(n))
]


def _episode_choice(entry: int | str) -> int | str:
    if not EPISODE_CHOICE.fullmatch(str(entry)):
        raise ValueError("write a number, a range such as 10-19, or 'not' before either")
    return entry


Episodes = list[Annotated[int | str, AfterValidator(_episode_choice)]]


class Mixed(Section):
    root: Root
    """The folder, file or Hub id of a further dataset."""
    weight: PositiveFloat = 1.0
    """Its frames are drawn this many times as often as those of `data.root`, whatever the sizes."""
    episodes: Episodes = []
    """Chooses or excludes its episodes, as `data.episodes` does for `data.root`."""
    state: list[str] | None = None
    """Names its state's fields. With null, `data.state` holds for it too."""
    action: list[str] | None = None
    """Names its action's fields. With null, `data.action` holds for it too."""
    state_scale: list[FiniteFloat] = []
    """Multiplies its state into the units of `data.root`: one factor, or one for each column.
    If this is empty, the units are compared from the data."""
    action_scale: list[FiniteFloat] = []
    """Does the same for its action."""


class Data(Section):
    root: Root | None = None
    """The dataset is this folder, file or Hub id (`owner/name`, or `owner/name@revision`).
    A relative path counts from the working folder."""
    mix: list[Mixed] = []
    """These datasets of the same robot are trained on too."""
    record: str = "tabletop"
    """Without a root, scripted demonstrations are recorded in this environment."""
    demonstrations: Annotated[int, Field(ge=1, le=limits.EPISODES)] | None = None
    """This many demonstrations are recorded."""
    episodes: Episodes = []
    """Chooses episodes by the dataset's own numbers, as in `[0-19, 25]`, or excludes them, as in
    `[not 7, not 30-39]`. A range includes both ends. An empty list takes all."""
    fraction: Annotated[float, Field(gt=0, le=1)] = 1.0
    """Training uses this share of the training episodes."""
    held_out: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """This share of the episodes is kept for validation, unless the dataset has its own split."""
    play: Share = 0.0
    """The world model also learns from this share of CALVIN's unannotated frames."""
    cameras: Annotated[list[str], Field(min_length=1)] | None = None
    """The policy sees these cameras, and traces show the first. Null takes all, with those that
    stand still before those that move."""
    largest_side: Side | None = None
    """Images with a longer side are shrunk to this many pixels, in training and in acting."""
    further_side: Side | None = None
    """Does the same for the cameras after the first, if they are to be smaller."""
    state: list[str] = []
    """These stored fields are joined into the state (proprioception). An empty list takes the
    format's usual ones. Name only what the robot can sense."""
    action: list[str] = []
    """These stored fields are joined into the action. An empty list takes the usual ones."""
    robot: Annotated[str, Field(min_length=1), AfterValidator(absolute)] | None = None
    """The robot's URDF or MJCF file. With it, `router.skills=auto` gives the eight motions of the
    hand, such as "move up". Only training reads the file."""
    gripper_opens: Literal["up", "down"] | None = None
    """Says whether a gripper's action column goes up or down as it opens, for the names of
    `router.skills=auto`. With null, that is judged from the data."""
    action_offset: NonNegativeInt = 0
    """Pairs each observation with the action this many rows later."""
    faults: Literal["refuse", "skip"] = "refuse"
    """Episodes with a harmful fault stop the run (`refuse`) or are left out (`skip`)."""
    judge_cameras: bool = True
    """If this is true, a black or frozen camera counts as a harmful fault."""

    def of_mixed(self, other: Mixed) -> "Data":
        """The settings with which one of `mix` is opened. Mixing then chooses its cameras."""
        own = other.model_dump(include={"episodes", "state", "action"}, exclude_none=True)
        return self.model_copy(update=own | {"cameras": None})

    def side_of(self, camera: int) -> int | None:
        """The largest side that the camera with this index may have."""
        return min(filter(None, [self.largest_side, camera and self.further_side]), default=None)

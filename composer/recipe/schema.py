"""A whole recipe: the policy, its data, its training and its evaluation."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    Field,
    JsonValue,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    StringConstraints,
    field_validator,
    model_validator,
)

from composer import limits
from composer.data.hub import is_hub_id
from composer.envs.catalogue import BUILT_IN
from composer.errors import suggest
from composer.recipe.heads import HEADS
from composer.recipe.model import Model
from composer.recipe.section import Conflict, Count, CountOrNone, Section, Share, Side
from composer.recipe.stages import (
    COLOUR_LOSSES,
    UNUSED_LOSSES,
    Augmentation,
    Checkpoint,
    Hardware,
    Part,
    Stage,
)

Seed = Annotated[int, Field(ge=0, lt=2**32)]
PLANNING_NEEDS = (
    "planning needs selector.kind=topk, a head that samples, such as diffusion or flow, "
    "and training with the losses 'forecast' and 'progress'"
)


def _absolute(path: str) -> str:
    """So that a run's saved recipe finds its data from any folder."""
    return str(Path(path).expanduser().absolute())


Root = Annotated[
    str, Field(min_length=1), AfterValidator(lambda n: n if is_hub_id(n) else _absolute(n))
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

    @field_validator("record")
    @classmethod
    def _is_built_in(cls, name: str) -> str:
        if name not in BUILT_IN:
            raise ValueError(suggest(name, BUILT_IN))
        return name


class Environment(Section):
    """Any Gymnasium environment, and where its observations hold what the policy takes."""

    id: str
    """For `gymnasium.make`. With `PACKAGE:ID`, evaluating imports that package."""
    options: dict[str, JsonValue] = {}
    """For `gymnasium.make`."""
    images: dict[str, str] = {}
    """Each camera's key in the observation, or `render`. The usual is `images.CAMERA`."""
    state: Annotated[list[str], Field(min_length=1)] = ["state"]
    """The keys to join, with `""` for the whole observation."""
    state_columns: list[NonNegativeInt] | None = None
    """The columns of that to keep. Null keeps all."""
    instruction: str | None = None
    """Its key in the observation or `info`. Null takes `instruction`, if that is there."""
    success: str = "success"
    """Its key in `info`, or `terminated`."""
    steps: PositiveInt = 1000
    """A time limit, beside the environment's own."""


class Evaluation(Section):
    env: Environment | None = None
    """Any Gymnasium environment to roll out in, in place of the data's own."""
    episodes: Annotated[int, Field(ge=0, le=limits.EPISODES)] = 200
    """0 skips evaluation."""
    seed: Seed = 0
    """Another gives other starts."""
    split: Literal["exam", "tune", "train"] = "exam"
    """`exam` is for final figures, and `tune` for choosing settings."""
    distractors: Annotated[int, Field(ge=0, le=5)] = 3
    """Tabletop: the number of toys."""
    texture: bool = False
    """Tabletop: another table."""
    lighting: bool = False
    """Tabletop: another light."""
    camera: bool = False
    """Tabletop: the camera a little moved."""
    move_target: bool = False
    """Tabletop: the block jumps as the gripper sets out."""
    offset: Annotated[float, Field(ge=-0.3, le=0.3)] | None = None
    """Obstacle: holds it at this x."""
    sentences: Annotated[str, Field(min_length=1), AfterValidator(_absolute)] | None = None
    """CALVIN: a file with each task's sentence."""
    workers: CountOrNone = 0
    """Processes that share the episodes. 0 chooses by the cores, and takes one for `env`."""
    instruction: str | None = None
    """One sentence for all episodes."""
    drop_targets: bool = False
    """Bars the slots of the task's objects, which are found by the simulator's masks."""
    candidates: Count = 1
    """Chunks to plan among. 1 is no planning."""
    pictures: NonNegativeInt = 3
    """Successes, and as many failures, that each process draws."""
    recorded: PositiveInt = 5
    """Episodes to trace where there is no simulator."""


class Reevaluation(Model):
    """A trained policy's settings, and how to evaluate it."""

    data: Data = Data()
    evaluation: Evaluation = Evaluation()


class Recipe(Model):
    seed: Seed = 0
    """Of weights, batches and noise. A recording is the same for all seeds."""
    data: Data = Data()
    augmentation: Augmentation = Augmentation()
    stages: Annotated[
        dict[Annotated[str, StringConstraints(pattern=r"^[\w-]+$")], Stage], Field(min_length=1)
    ]
    """By name, in their order. Null removes one that is inherited."""
    hardware: Hardware = Hardware()
    checkpoint: Checkpoint = Checkpoint()
    evaluation: Evaluation = Evaluation()

    @property
    def skill_names(self) -> list[str]:
        """A skill keeps its name only if some stage ties that name to a motion."""
        skills = self.router.skills
        if isinstance(skills, list) and self._teaches("router", "skill"):
            return [skill.name for skill in skills]
        return [f"skill {n}" for n in range(skills if isinstance(skills, int) else len(skills))]

    @property
    def can_plan(self) -> bool:
        kinds_fit = self.selector.kind == "topk" and self.head.is_random
        return (
            kinds_fit
            and any(self._teaches(part, "forecast") for part in ("world", "dynamics"))
            and self._teaches("selector", "progress")
        )

    def _teaches(self, part: Part, loss: str) -> bool:
        return any(
            s.steps and part in s.train and loss in s.losses.weights for s in self.stages.values()
        )

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.evaluation.candidates > 1 and not self.can_plan:
            raise Conflict(PLANNING_NEEDS, "evaluation.candidates")
        if self.data.root is None and self.data.demonstrations is None:
            raise Conflict("this recipe needs a dataset. Add data.root=PATH", "data.root")
        for name, stage in self.stages.items():
            losses = stage.losses.weights.keys()
            unused = UNUSED_LOSSES[self.world.kind]
            if losses <= unused or (losses & COLOUR_LOSSES & unused and "slots" not in losses):
                raise Conflict(
                    f"these losses teach only world.kind=colour. For {self.world.kind}, add "
                    "slots: 1",
                    f"stages.{name}.losses",
                    "world.kind",
                )
            if stage.losses.skill and isinstance(self.router.skills, int):
                raise Conflict(
                    "the skill loss needs to know each skill's motion. List them in router.skills, "
                    "or set this loss to 0",
                    f"stages.{name}.losses.skill",
                    "router.skills",
                )
        return self


KINDS: dict[str, Mapping[str, type[BaseModel]]] = {
    section: {
        kind: option
        for option in get_args(field.annotation)
        for kind in get_args(option.model_fields["kind"].annotation)
    }
    for section, field in Recipe.model_fields.items()
    if field.discriminator
}
"""For each section that comes in kinds, the schema of each kind."""
KINDS["head"] = HEADS

"""A whole recipe: the policy, its data, its training and its evaluation."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    JsonValue,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    StringConstraints,
    field_validator,
    model_validator,
)

from composer.data.hub import is_hub_id
from composer.envs.catalogue import BUILT_IN
from composer.errors import suggest
from composer.recipe.model import Model
from composer.recipe.section import Conflict, Section, Share

Part = Literal["encoder", "world", "selector", "router", "head"]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Weight = Annotated[float, Field(ge=0)]

WORLD_LOSSES = {"background", "saliency", "affinity", "reconstruction", "forecast", "next_frame"}
SELECTOR_LOSSES = {"hindsight", "entropy", "information", "progress"}
POLICY_LOSSES = {"action", "skill", "orthogonality", *SELECTOR_LOSSES}
PLANNING_NEEDS = (
    "planning needs selector.kind=topk, a head that samples, such as diffusion or flow, "
    "and training with the losses 'forecast' and 'progress'"
)
TAUGHT_BY = {
    "encoder": {"reconstruction", "action"},
    "world": WORLD_LOSSES | {"action"},
    "selector": {"action", *SELECTOR_LOSSES},
    "router": POLICY_LOSSES - {"progress"},
    "head": {"action"},
}


def _absolute(path: str) -> str:
    """So that a run's saved recipe finds its data from any folder."""
    return str(Path(path).expanduser().absolute())


Root = Annotated[
    str, Field(min_length=1), AfterValidator(lambda n: n if is_hub_id(n) else _absolute(n))
]


class Mixed(Section):
    root: Root
    weight: PositiveFloat = 1.0


class Data(Section):
    root: Root | None = None
    mix: list[Mixed] = []
    record: str = "tabletop"
    demonstrations: PositiveInt | None = None
    fraction: Annotated[float, Field(gt=0, le=1)] = 1.0
    held_out: Annotated[float, Field(ge=0, lt=1)] = 0.0
    play: Share = 0.0
    cameras: Annotated[list[str], Field(min_length=1)] | None = None
    largest_side: Annotated[int, Field(ge=16)] | None = None
    state: list[str] = []
    action_offset: NonNegativeInt = 0
    faults: Literal["refuse", "skip"] = "refuse"
    judge_cameras: bool = True

    @field_validator("record")
    @classmethod
    def _is_built_in(cls, name: str) -> str:
        if name not in BUILT_IN:
            raise ValueError(suggest(name, BUILT_IN))
        return name


class Points(Section):
    """Columns that are x and y in the scene camera's image, from 0 to `extent`."""

    state: Annotated[list[NonNegativeInt], Field(min_length=2, max_length=2)]
    action: Annotated[list[NonNegativeInt], Field(min_length=2, max_length=2)]
    extent: Annotated[float, Field(gt=0)]


class Augmentation(Section):
    shift: NonNegativeInt = 0
    light: Weight = 0.0
    mirror: Literal["left_right", "up_down", "diagonal", "antidiagonal"] | None = None
    points: Points | None = None

    @model_validator(mode="after")
    def _knows_what_to_mirror(self) -> Self:
        if self.mirror and not self.points:
            raise Conflict(
                "states and actions must be mirrored with the image. Say where they are in it, "
                "with augmentation.points",
                "mirror",
                "points",
            )
        return self


class Losses(Section):
    background: Weight = 0.0
    saliency: Weight = 0.0
    affinity: Weight = 0.0
    reconstruction: Weight = 0.0
    forecast: Weight = 0.0
    next_frame: Weight = 0.0
    action: Weight = 0.0
    skill: Weight = 0.0
    orthogonality: Weight = 0.0
    hindsight: Weight = 0.0
    entropy: Weight = 0.0
    information: Weight = 0.0
    progress: Weight = 0.0

    @property
    def weights(self) -> dict[str, float]:
        return {name: weight for name, weight in self if weight}


class Optimizer(Section):
    kind: Literal["adamw", "muon"] = "adamw"
    lr: Annotated[float, Field(gt=0)] = 1e-3
    weight_decay: Weight = 0.0
    warmup: Annotated[float, Field(ge=0, lt=1)] = 0.05
    clip: Annotated[float, Field(gt=0)] | None = 1.0


class Stage(Section):
    train: Annotated[list[Part], Field(min_length=1)]
    losses: Losses
    steps: NonNegativeInt
    batch_size: PositiveInt = 64
    optimizer: Optimizer = Optimizer()
    ema: Annotated[float, Field(ge=0, lt=1)] = 0.0

    @model_validator(mode="after")
    def _every_part_has_a_loss(self) -> Self:
        for part in self.train:
            if not TAUGHT_BY[part] & self.losses.weights.keys():
                losses = ", ".join(sorted(TAUGHT_BY[part]))
                raise Conflict(f"no loss trains '{part}'. Give weight to one of: {losses}", "train")
        return self


class Hardware(Section):
    device: Literal["auto", "cpu", "cuda"] = "auto"
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    workers: NonNegativeInt = 0


class Checkpoint(Section):
    every_steps: PositiveInt = 1000
    best_of: PositiveInt = 1
    episodes: PositiveInt = 100


class Environment(Section):
    """Any Gymnasium environment, and where its observations hold what the policy takes."""

    id: str
    options: dict[str, JsonValue] = {}
    images: dict[str, str] = {}
    state: Annotated[list[str], Field(min_length=1)] = ["state"]
    state_columns: list[NonNegativeInt] | None = None
    instruction: str | None = None
    success: str = "success"
    steps: PositiveInt = 1000


class Evaluation(Section):
    env: Environment | None = None
    episodes: NonNegativeInt = 200
    seed: Seed = 0
    split: Literal["exam", "tune", "train"] = "exam"
    distractors: Annotated[int, Field(ge=0, le=5)] = 3
    texture: bool = False
    lighting: bool = False
    camera: bool = False
    move_target: bool = False
    offset: Annotated[float, Field(ge=-0.3, le=0.3)] | None = None
    sentences: Annotated[str, Field(min_length=1), AfterValidator(_absolute)] | None = None
    workers: NonNegativeInt = 0
    instruction: str | None = None
    drop_targets: bool = False
    candidates: PositiveInt = 1
    pictures: NonNegativeInt = 3
    recorded: PositiveInt = 5


class Reevaluation(Model):
    """A trained policy's settings, and how to evaluate it."""

    data: Data = Data()
    evaluation: Evaluation = Evaluation()


class Recipe(Model):
    seed: Seed = 0
    data: Data = Data()
    augmentation: Augmentation = Augmentation()
    stages: Annotated[
        dict[Annotated[str, StringConstraints(pattern=r"^[\w-]+$")], Stage], Field(min_length=1)
    ]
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
            and self._teaches("world", "forecast")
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
            if stage.losses.skill and isinstance(self.router.skills, int):
                raise Conflict(
                    "the skill loss needs to know each skill's motion. List them in router.skills, "
                    "or set this loss to 0",
                    f"stages.{name}.losses.skill",
                    "router.skills",
                )
        return self

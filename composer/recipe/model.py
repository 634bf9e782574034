"""The sections of a recipe that describe the policy. They are saved with its weights."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SerializeAsAny,
    field_validator,
    model_validator,
)
from ruamel.yaml import YAML

from composer.errors import suggest
from composer.recipe.heads import DiffusionHead, Head, of_its_kind
from composer.recipe.section import Conflict, Section, Share, Width


class Encoder(Section):
    readout: Literal["keypoints", "softmax", "grid"] = "keypoints"
    views: Annotated[list[PositiveInt], Field(min_length=1)] | None = None


class TimmEncoder(Encoder):
    kind: Literal["timm"] = "timm"
    name: str = "resnet18.a1_in1k"
    size: Annotated[int, Field(ge=16)] | None = 64
    stages: PositiveInt = 1
    norm: Literal["frozen", "group"] = "frozen"


class HubEncoder(Encoder):
    kind: Literal["transformers"] = "transformers"
    name: str = "facebook/dinov2-small"
    size: Annotated[int, Field(ge=16)] = 224


class ConvEncoder(Encoder):
    kind: Literal["conv"] = "conv"
    size: Annotated[int, Field(ge=16)] | None = None
    widths: Annotated[list[PositiveInt], Field(min_length=1)] = [16, 32, 32]


class Text(Section):
    clip: str = "ViT-B-32-quickgelu"
    clip_weights: str = "openai"
    words: str = "sentence-transformers/all-MiniLM-L6-v2"
    queries: PositiveInt = 4
    noise: Annotated[float, Field(ge=0)] = 1.0


class World(Section):
    slots: PositiveInt = 14
    appearance: PositiveInt = 8
    skew: bool = False
    grouping: Literal["affinity", "textbook"] = "affinity"
    iterations: PositiveInt = 2
    coverage: Annotated[float, Field(gt=0, le=1)] = 0.25
    smallest: Share = 0.001
    reach: Annotated[float, Field(gt=0)] = 0.25
    scenes: PositiveInt = 1
    rarity: Share = 0.01
    position_code: Annotated[float, Field(ge=0)] = 1.0
    motion_cue: bool = True
    neighbours: NonNegativeInt = 0
    forecast_steps: PositiveInt = 3


class TopKSelector(Section):
    kind: Literal["topk"] = "topk"
    k: PositiveInt = 2
    empty: bool = True
    relaxed: Share = 0.1
    exploration: Annotated[float, Field(gt=0, le=1)] = 0.3
    temperature: Annotated[list[PositiveFloat], Field(min_length=2, max_length=2)] = [1.0, 0.5]
    noise: Annotated[list[NonNegativeFloat], Field(min_length=2, max_length=2)] = [1.0, 0.1]
    decoys: NonNegativeInt = 3
    order: Literal["arrival", "time"] = "arrival"
    flat: bool = True


class RandomSelector(Section):
    kind: Literal["random"] = "random"
    k: PositiveInt = 2


class PlainSelector(Section):
    kind: Literal["all", "global"]


class Skill(Section):
    name: str
    columns: Annotated[list[NonNegativeInt], Field(min_length=1)]
    sign: Literal[-1, 0, 1] = 0
    switch: bool = False
    state_column: NonNegativeInt | None = None


class Router(Section):
    width: Width = 128
    layers: NonNegativeInt = 1
    expansion: Annotated[float, Field(ge=1)] = 2.0
    foresight: bool = False
    swaps: Share = 0.1
    skills: PositiveInt | Annotated[list[Skill], Field(min_length=1)] = 8
    templates: Annotated[list[str], Field(min_length=1)] = [
        "the robot arm is going to {skill}.",
        "the robot will {skill}.",
        "a robot gripper is about to {skill}.",
        "next, {skill}.",
    ]

    @field_validator("skills", mode="before")
    @classmethod
    def _expand_preset(cls, skills: object) -> object:
        if not isinstance(skills, str):
            return skills
        presets = YAML(typ="safe").load(Path(__file__).with_name("skills.yaml"))
        if skills not in presets:
            raise ValueError(
                f"It takes a count, a list of skills or a preset. {suggest(skills, presets)}"
            )
        return presets[skills]

    @model_validator(mode="after")
    def _names_are_usable(self) -> Self:
        if not all("{skill}" in template for template in self.templates):
            raise Conflict("every template needs {skill} in it", "templates")
        if isinstance(self.skills, list) and len({s.name for s in self.skills}) < len(self.skills):
            raise Conflict("two skills have one name. Rename one", "skills")
        return self


class Actions(Section):
    relative_to: Annotated[list[NonNegativeInt | None], Field(min_length=1)] | None = None
    scaling: Literal["trimmed", "minmax", "meanstd"] = "trimmed"


class Execution(Section):
    history: PositiveInt = 1
    execute: PositiveInt = 4
    delay: NonNegativeInt = 0
    join: bool = True
    glance: bool = True
    ensemble: float | None = None
    noise: NonNegativeFloat = 1.0
    magnify: Annotated[float, Field(ge=1)] = 1.0


class Model(Section):
    encoder: TimmEncoder | HubEncoder | ConvEncoder = Field(TimmEncoder(), discriminator="kind")
    text: Text = Text()
    world: World = World()
    selector: TopKSelector | RandomSelector | PlainSelector = Field(
        TopKSelector(), discriminator="kind"
    )
    router: Router = Router()
    head: Annotated[SerializeAsAny[Head], BeforeValidator(of_its_kind)] = DiffusionHead()
    actions: Actions = Actions()
    execution: Execution = Execution()

    @property
    def model(self) -> "Model":
        """These sections alone, without those that a subclass adds."""
        return Model(**{name: getattr(self, name) for name in Model.model_fields})

    @model_validator(mode="after")
    def _has_slots_to_choose(self) -> Self:
        if (k := getattr(self.selector, "k", 0)) > self.world.slots:
            raise Conflict(
                f"{k} slots cannot be chosen from {self.world.slots}. "
                "Lower selector.k or raise world.slots",
                "selector.k",
                "world.slots",
            )
        return self

    @model_validator(mode="after")
    def _can_be_executed(self) -> Self:
        if self.execution.execute > self.head.horizon:
            raise Conflict(
                f"{self.execution.execute} steps cannot be executed from a chunk of "
                f"{self.head.horizon}. Lower execution.execute, or raise head.horizon in training",
                "execution.execute",
                "head.horizon",
            )
        execute, delay = self.execution.execute, self.execution.delay
        if delay > execute or execute + delay > self.head.horizon:
            raise Conflict(
                f"a chunk of {self.head.horizon} cannot cover {execute} steps and a delay of "
                f"{delay}. The delay may be at most execution.execute, and the two together at "
                "most head.horizon",
                "execution.delay",
                "execution.execute",
                "head.horizon",
            )
        if self.execution.ensemble is not None and delay:
            raise Conflict(
                "ensembling needs a chunk at every step, and cannot wait. Set one of them aside",
                "execution.delay",
                "execution.ensemble",
            )
        if self.execution.ensemble is not None and self.head.is_random:
            raise Conflict(
                f"this {self.head.kind} head draws one way among several, and their average may "
                "be none of them. Set execution.ensemble=null, or use act or regression",
                "execution.ensemble",
                "head.kind",
                "head.spread",
            )
        return self

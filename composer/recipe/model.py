"""The sections of a recipe that describe the policy. They are saved with its weights."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)
from ruamel.yaml import YAML

from composer.errors import suggest

Share = Annotated[float, Field(ge=0, le=1)]
Width = Annotated[int, Field(gt=0, multiple_of=32)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class Conflict(ValueError):
    """A value that is wrong only because of another. `keys` are dotted, from the section."""

    def __init__(self, message: str, *keys: str) -> None:
        super().__init__(message)
        self.keys = keys


class TimmEncoder(Section):
    kind: Literal["timm"] = "timm"
    name: str = "resnet18.a1_in1k"
    size: Annotated[int, Field(ge=16)] = 64
    stages: PositiveInt = 1


class HubEncoder(Section):
    kind: Literal["transformers"] = "transformers"
    name: str = "facebook/dinov2-small"
    size: Annotated[int, Field(ge=16)] = 224


class Text(Section):
    clip: str = "ViT-B-32-quickgelu"
    clip_weights: str = "openai"
    words: str = "sentence-transformers/all-MiniLM-L6-v2"
    queries: PositiveInt = 4
    noise: Annotated[float, Field(ge=0)] = 1.0


class World(Section):
    slots: PositiveInt = 14
    appearance: PositiveInt = 8
    grouping: Literal["affinity", "textbook"] = "affinity"
    iterations: PositiveInt = 2
    coverage: Annotated[float, Field(gt=0, le=1)] = 0.25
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
    layers: PositiveInt = 1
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


class Head(Section):
    width: Width = 128
    blocks: PositiveInt = 2
    conditioning: Literal["lora", "film", "add", "concat", "none"] = "lora"
    rank: PositiveInt = 16
    horizon: PositiveInt = 8
    execute: PositiveInt = 4

    @model_validator(mode="after")
    def _executes_what_it_predicts(self) -> Self:
        if self.execute > self.horizon:
            raise Conflict(
                f"{self.execute} steps cannot be executed from a chunk of {self.horizon}. "
                "Lower head.execute or raise head.horizon",
                "execute",
                "horizon",
            )
        return self


class DiffusionHead(Head):
    kind: Literal["diffusion"] = "diffusion"
    steps: Annotated[int, Field(ge=1, le=100)] = 4


class FlowHead(Head):
    kind: Literal["flow"] = "flow"
    steps: PositiveInt = 4


class ActHead(Head):
    kind: Literal["act"] = "act"
    latent: PositiveInt = 16
    encoder_layers: PositiveInt = 1
    beta: Annotated[float, Field(ge=0)] = 10.0


class RegressionHead(Head):
    kind: Literal["regression"] = "regression"


class Model(Section):
    encoder: TimmEncoder | HubEncoder = Field(TimmEncoder(), discriminator="kind")
    text: Text = Text()
    world: World = World()
    selector: TopKSelector | RandomSelector | PlainSelector = Field(
        TopKSelector(), discriminator="kind"
    )
    router: Router = Router()
    head: DiffusionHead | FlowHead | ActHead | RegressionHead = Field(
        DiffusionHead(), discriminator="kind"
    )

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

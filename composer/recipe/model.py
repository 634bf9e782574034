"""The sections of a recipe that describe the policy. They are saved with its weights."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    SerializeAsAny,
    field_validator,
    model_validator,
)
from ruamel.yaml import YAML

from composer.recipe.execution import Actions, Execution
from composer.recipe.extractors import EXTRACTORS, ColourWorld, World
from composer.recipe.heads import HEADS, DiffusionHead, Head
from composer.recipe.section import (
    Conflict,
    Count,
    CountOrZero,
    Expansion,
    Section,
    Share,
    Side,
    Width,
)
from composer.system.errors import suggest


class Encoder(Section):
    readout: Literal["keypoints", "softmax", "grid"] = "keypoints"
    """Of a whole view: a spatial `softmax`, the same after a layer, or the `grid` as tokens."""
    views: Annotated[list[Count], Field(min_length=1)] | None = None
    """Widths of a `conv` net for each whole view, which learns with the router."""


class TimmEncoder(Encoder):
    kind: Literal["timm"] = "timm"
    name: str = "resnet18.a1_in1k"
    """A model of timm."""
    size: Side | None = 64
    """The side that images are resized to. Null leaves them as they are."""
    stages: Count = 1
    """How many of the backbone's stages to keep."""
    norm: Literal["frozen", "group"] = "frozen"
    """`frozen` batch statistics, or `group` normalisation, with which a ResNet starts untrained."""


class HubEncoder(Encoder):
    kind: Literal["transformers"] = "transformers"
    name: str = "facebook/dinov2-small"
    """A vision transformer, by its Hub id or its folder."""
    size: Side = 224
    """The side that images are resized to."""


class ConvEncoder(Encoder):
    kind: Literal["conv"] = "conv"
    size: Side | None = None
    """The side that images are resized to. Null leaves them as they are."""
    widths: Annotated[list[Count], Field(min_length=1)] = [16, 32, 32]
    """Of a few convolutions that start untrained."""


class Text(Section):
    clip: str = "ViT-B-32-quickgelu"
    """For whole sentences: a model of open_clip, or a folder with its `open_clip_config.json`."""
    clip_weights: str = "openai"
    """Which of that model's published weights. A folder holds its own."""
    words: str = "sentence-transformers/all-MiniLM-L6-v2"
    """For word tokens: a model of transformers, by its Hub id or its folder."""
    queries: Count = 4
    """Word tokens passed on."""
    noise: Annotated[float, Field(ge=0)] = 1.0
    """Added to them in training."""

    @property
    def token_count(self) -> int:
        """One for the sentence, and one for each query."""
        return 1 + self.queries


class TopKSelector(Section):
    kind: Literal["topk"] = "topk"
    k: Count = 2
    """Places to fill, for each camera that gives slots."""
    empty: bool = True
    """Whether a place stays empty if no slot scores above zero."""
    relaxed: Share = 0.1
    """The share of the stage with soft choices."""
    exploration: Annotated[float, Field(gt=0, le=1)] = 0.3
    """The share of the stage over which temperature and noise fall."""
    temperature: Annotated[list[PositiveFloat], Field(min_length=2, max_length=2)] = [1.0, 0.5]
    """Of the softmax, at the start and at the end."""
    noise: Annotated[list[NonNegativeFloat], Field(min_length=2, max_length=2)] = [1.0, 0.1]
    """The variance of the scores' noise, at the start and at the end."""
    decoys: CountOrZero = 3
    """Made-up slots added to each training sample."""
    order: Literal["arrival", "time"] = "arrival"
    """What `hindsight` ranks by. `time` suits episodes that begin at the last task's object."""
    flat: bool = True
    """Whether `hindsight` takes all slots for objects in one plane. Otherwise it learns both."""
    evidence: Literal["dwell", "all"] = "dwell"
    """What `hindsight` goes by: where the robot dwells, or also where it ends and what is named."""


class RandomSelector(Section):
    kind: Literal["random"] = "random"
    k: Count = 2
    """Places to fill, by chance."""


class PlainSelector(Section):
    kind: Literal["all", "global"]
    """`all` passes every slot on. `global` has no slots: every camera is a whole view."""


class Skill(Section):
    name: str
    """As CLIP reads it, and as traces show it."""
    columns: Annotated[list[NonNegativeInt], Field(min_length=1)]
    """Those of the action that it moves."""
    sign: Literal[-1, 0, 1] = 0
    """The direction, or 0 for any."""
    switch: bool = False
    """The column holds a setting, as a gripper's does, and the skill is to change it."""
    state_column: NonNegativeInt | None = None
    """Where the state holds that switch's present setting."""


class Router(Section):
    width: Width = 128
    """Of the transformer that joins words and slots."""
    layers: CountOrZero = 1
    """Its depth."""
    expansion: Expansion = 2.0
    """A feed-forward layer's hidden size, over its width."""
    foresight: bool = False
    """Whether the chosen slots' forecast is passed on beside them."""
    swaps: Share = 0.1
    """The share of samples that get an implausible skill, so that the head learns to obey."""
    skills: Count | Annotated[list[Skill], Field(min_length=1)] = 8
    """A count, a preset (`calvin`, `tabletop`) or a list."""
    templates: Annotated[list[str], Field(min_length=1)] = [
        "the robot arm is going to {skill}.",
        "the robot will {skill}.",
        "a robot gripper is about to {skill}.",
        "next, {skill}.",
    ]
    """Sentences around `{skill}`, whose embeddings are averaged."""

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


class Model(Section):
    encoder: TimmEncoder | HubEncoder | ConvEncoder = Field(TimmEncoder(), discriminator="kind")
    text: Text = Text()
    world: Annotated[SerializeAsAny[World], BeforeValidator(EXTRACTORS.validate)] = ColourWorld()
    selector: TopKSelector | RandomSelector | PlainSelector = Field(
        TopKSelector(), discriminator="kind"
    )
    router: Router = Router()
    head: Annotated[SerializeAsAny[Head], BeforeValidator(HEADS.validate)] = DiffusionHead()
    actions: Actions = Actions()
    execution: Execution = Execution()

    @property
    def model(self) -> "Model":
        """These sections alone, without those that a subclass adds."""
        return Model(**{name: getattr(self, name) for name in Model.model_fields})

    def slot_cameras(self, cameras: Iterable[str]) -> list[str]:
        """The cameras that reach the head as slots. The others reach it as dense features."""
        if self.selector.kind == "global":
            return []
        return list(cameras)[: self.world.slot_cameras]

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

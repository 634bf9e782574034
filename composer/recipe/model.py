"""The sections of a recipe that describe the policy. They are saved with its weights."""

from collections.abc import Collection, Iterable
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
    """How a camera's dense features become tokens. `softmax` gives one token of keypoints by a
    spatial softmax, `keypoints` does the same after one more convolution, and `grid` gives a token
    for each cell of the feature map."""
    sharpness: PositiveFloat | None = None
    """Before the spatial softmax, each keypoint's map is standardised to this deviation. With null
    it is left as it is. An untrained map is then flat, so all keypoints start at the image's centre
    and learn slowly."""
    views: Annotated[list[Count], Field(min_length=1)] | None = None
    """Gives each camera without slots a small convolutional network of its own, with these channel
    widths, in place of the shared encoder. It trains with the router. Naming another pretrained
    encoder drops an inherited value that would leave that encoder unused."""


class TimmEncoder(Encoder):
    kind: Literal["timm"] = "timm"
    name: str = "resnet18.a1_in1k"
    """The name of a model in timm."""
    size: Side | None = 64
    """Images are resized to a square with this side, in pixels. Null keeps their size, or takes the
    model's own if it accepts only one."""
    stages: Count | None = 1
    """How many of the backbone's stages to keep, counted from its input. Null keeps all. Naming a
    plain vision transformer keeps all its blocks, unless this key stands beside the name and counts
    them."""
    norm: Literal["frozen", "group"] = "frozen"
    """`frozen` keeps the pretrained batch statistics fixed. `group` puts group normalisation in
    their place, and the backbone then starts untrained."""


class HubEncoder(Encoder):
    kind: Literal["transformers"] = "transformers"
    name: str = "facebook/dinov2-small"
    """The Hub id or the folder of a vision transformer in the format of `transformers`."""
    size: Side = 224
    """Images are resized to a square with this side, in pixels."""


class ConvEncoder(Encoder):
    kind: Literal["conv"] = "conv"
    size: Side | None = None
    """Images are resized to a square with this side, in pixels. Null keeps their size."""
    widths: Annotated[list[Count], Field(min_length=1)] = [16, 32, 32]
    """The channels of each layer of a small convolutional network, which starts untrained."""


class Text(Section):
    clip: str = "ViT-B-32-quickgelu"
    """The frozen model that embeds the skills. It is a model's name in open_clip, or a folder with
    an `open_clip_config.json`."""
    clip_weights: str = "openai"
    """Names which of that model's published weights to load. A folder holds its own weights."""
    sentence: Literal["clip", "words"] = "clip"
    """What embeds the instruction as a whole. With `words` it is the mean of its words, and the
    policy does without CLIP, which takes 250 MB and several seconds to start."""
    words: str = "sentence-transformers/all-MiniLM-L6-v2"
    """The frozen model that embeds each word. It is the Hub id or the folder of a model in the
    format of `transformers`."""
    queries: Count = 4
    """The instruction's words are pooled into this many tokens, each by a learned query."""
    noise: Annotated[float, Field(ge=0)] = 1.0
    """The standard deviation of the noise that training adds to the normalised sentence and word
    embeddings, so that the policy tolerates new wordings."""

    @property
    def token_count(self) -> int:
        """The instruction's tokens: one for the sentence, and one for each query."""
        return 1 + self.queries


class TopKSelector(Section):
    kind: Literal["topk"] = "topk"
    k: Count = 2
    """How many slots are selected from each camera that gives slots."""
    empty: bool = True
    """If true, only slots that score above zero are selected, so there may be fewer than `k`."""
    relaxed: Share = 0.1
    """For this share of a training stage, from its start, the selection is a soft mixture of slots.
    After that it is a hard choice."""
    exploration: Annotated[float, Field(gt=0, le=1)] = 0.3
    """Over this share of a training stage, `temperature` and `noise` move from their first value to
    their second."""
    temperature: Annotated[list[PositiveFloat], Field(min_length=2, max_length=2)] = [1.0, 0.5]
    """The temperature of the softmax over the slots' scores, at the start and at the end of
    exploration."""
    noise: Annotated[list[NonNegativeFloat], Field(min_length=2, max_length=2)] = [1.0, 0.1]
    """The variance of the noise that training adds to the slots' scores, at the start and at the
    end of exploration."""
    decoys: CountOrZero = 3
    """Training adds this many made-up slots to each sample, so that the selector learns to ignore
    objects that it has never seen."""
    order: Literal["arrival", "time", "mention"] = "arrival"
    """How the dwell-time loss (`hindsight`) picks the first slot. `arrival` favours the object that
    the robot visits early. `time` favours the one that it visits late, which suits episodes that
    begin at the previous task's object. `mention` selects the objects that the instruction names in
    that order, leaves a place empty while its object is out of view, and is otherwise `arrival`."""
    flat: bool = True
    """If true, the dwell-time loss assumes that all slots are objects in one plane. If false, it
    learns a curved map from the image to the robot's state, and learns which slots to discount."""
    evidence: Literal["dwell", "all"] = "dwell"
    """What makes an object relevant in the dwell-time loss. With `dwell` it is the time that the
    robot spends there. With `all`, ending there and being named in the instruction count too."""
    arms: Count = 1
    """The state's columns are split evenly among this many arms. The dwell-time loss then finds
    each arm's objects separately, and the arms take turns in the selected slots."""

    @model_validator(mode="after")
    def _has_a_slot_for_each_arm(self) -> Self:
        if self.k < self.arms:
            raise Conflict("each arm needs a selected slot. Raise selector.k", "arms", "k")
        return self


class RandomSelector(Section):
    kind: Literal["random"] = "random"
    k: Count = 2
    """How many slots are drawn at random from each camera that gives slots."""


class PlainSelector(Section):
    kind: Literal["all", "global"]
    """`all` passes every slot to the router. `global` uses no slots, and passes the dense features
    of every camera."""


class Skill(Section):
    name: str
    """The skill's name. CLIP embeds it, and traces show it."""
    columns: Annotated[list[NonNegativeInt], Field(min_length=1)]
    """The columns of the action that this skill moves, counted from 0."""
    sign: Literal[-1, 0, 1] = 0
    """The direction of the motion is 1 for positive, -1 for negative or 0 for any."""
    switch: bool = False
    """If true, the column holds a setting such as a gripper's, and the skill is to change that
    setting."""
    state_column: NonNegativeInt | None = None
    """The column of the state that holds the switch's present setting. Without it, a change on an
    episode's first step goes unnoticed."""


class Router(Section):
    width: Width = 128
    """The width of each token in the router, the transformer that reads the instruction with the
    visual tokens and picks a skill."""
    layers: CountOrZero = 1
    """The number of the router's transformer layers."""
    expansion: Expansion = 2.0
    """The hidden size of each feed-forward layer is this multiple of `width`."""
    token_dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """The dropout rate in the network that turns a slot, or a camera's dense features, into a
    token. It keeps a policy from learning a few demonstrations by heart."""
    foresight: bool = False
    """If true, the world model's one-step forecast of each selected slot is passed on with that
    slot."""
    octaves: Annotated[int, Field(ge=0, le=8)] = 0
    """A selected slot's position also enters as this many octaves of Fourier features. A shift of a
    pixel is otherwise so small an input that the policy learns to use it only slowly."""
    egocentric: bool = False
    """If true, the selector and the head get each slot's position as measured from the robot. The
    robot's place in the image is fitted to its state when learning from rewards begins."""
    endings: bool = False
    """If true, a selected object that always ends in nearly the same pose comes with its way to go.
    Training measures that to each demonstration's own ending, and acting to the middle of them all,
    so the policy is more exact than its demonstrator."""
    swaps: Share = 0.1
    """The share of training samples with skill-swap augmentation. Such a sample gets an implausible
    skill and another sample's actions for it, so that the head learns to obey the skill."""
    skills: Count | Annotated[list[Skill], Field(min_length=1)] | Literal["auto"] = 8
    """The skills to choose from, as `auto`, a count, a preset (`calvin`, `tabletop`) or a list.
    `auto` finds and names them from the demonstrations, and from `data.robot` if that is given.
    Counted skills have numbers for names. All others are taught by the `skill` loss, with a weight
    of 0.02 unless a stage sets it. Listed ones need actions that are relative, or are made so by
    `actions.relative_to`."""
    templates: Annotated[list[str], Field(min_length=1)] = [
        "the robot arm is going to {skill}.",
        "the robot will {skill}.",
        "a robot gripper is about to {skill}.",
        "next, {skill}.",
    ]
    """Sentences with `{skill}` where a skill's name goes. The mean of their CLIP embeddings
    represents the skill."""

    @field_validator("skills", mode="before")
    @classmethod
    def _expand_preset(cls, skills: object) -> object:
        if not isinstance(skills, str) or skills == "auto":
            return skills
        presets = YAML(typ="safe").load(Path(__file__).with_name("skills.yaml"))
        if skills not in presets:
            raise ValueError(
                "It takes auto, a count, a list of skills or a preset. "
                + suggest(skills, ["auto", *presets])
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
        """The policy's own sections, without those that a subclass adds."""
        return Model(**{name: getattr(self, name) for name in Model.model_fields})

    def slot_cameras(self, cameras: Iterable[str]) -> list[str]:
        """The cameras that reach the head as slots. The others reach it as dense features."""
        if self.selector.kind == "global":
            return []
        return list(cameras)[: self.world.slot_cameras]

    def dense_cameras(self, cameras: Collection[str]) -> list[str]:
        """The cameras that reach the head as dense features."""
        return [camera for camera in cameras if camera not in self.slot_cameras(cameras)]

    @property
    def extractor_uses_encoder(self) -> bool:
        return self.selector.kind != "global" and self.world.uses_encoder

    def uses_encoder(self, cameras: Collection[str]) -> bool:
        """Whether any of these cameras' images would go through the shared encoder."""
        for_dense = self.dense_cameras(cameras) and not self.encoder.views
        return bool(for_dense or (cameras and self.extractor_uses_encoder))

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
        if delay > execute or 2 * delay > self.head.horizon:
            raise Conflict(
                f"a chunk of {self.head.horizon} cannot cover {execute} steps and a delay of "
                f"{delay}. The delay may be at most execution.execute, and at most half of "
                "head.horizon",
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
                f"this {self.head.kind} head samples one of several motions, whose average may "
                "be none of them. Set execution.ensemble=null, or use act or regression",
                "execution.ensemble",
                "head.kind",
                "head.spread",
            )
        return self

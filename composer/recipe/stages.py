"""The sections of a recipe that say how a policy is trained."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from composer.recipe.section import Conflict, Count, CountOrZero, Section, Steps
from composer.system import limits

Part = Literal["encoder", "world", "dynamics", "selector", "router", "head"]
Weight = Annotated[float, Field(ge=0)]

LossGroup = Literal["extractor", "dynamics", "policy", "selector"]
"""The losses of a group are computed together, from one kind of batch."""
WORLD_GROUPS: frozenset[LossGroup] = frozenset({"extractor", "dynamics"})


class Loss:
    """Declares a loss on its field in `Losses`. All else that is known of it follows from this."""

    def __init__(self, group: LossGroup, *trains: Part, extra: bool = False) -> None:
        """An `extra` loss exists only for an extractor that lists it in its `extra_losses`."""
        self.group, self.trains, self.is_extra = group, trains, extra


class Points(Section):
    state: Annotated[list[NonNegativeInt], Field(min_length=2, max_length=2)]
    """The state's columns that are x and y in the scene camera's image."""
    action: Annotated[list[NonNegativeInt], Field(min_length=2, max_length=2)]
    """The action's."""
    extent: Annotated[float, Field(gt=0)]
    """Their value at the image's far edge. They are mirrored and shifted with it."""


class Augmentation(Section):
    shift: CountOrZero = 0
    """The most pixels by which a whole view is moved. A camera with slots never is."""
    rewordings: CountOrZero = 0
    """Variants of each instruction, with near-synonyms and stray words, to train on as well."""
    mirror: Literal["left_right", "up_down", "diagonal", "antidiagonal"] | None = None
    """Adds each episode's mirror image. Task, cameras and instruction must be the same in it."""
    points: Points | None = None
    """For a robot that moves in the image's plane."""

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
    slots: Annotated[Weight, Loss("extractor", "encoder", "world")] = 0.0
    """Teaches the slot extractor, by all the losses that its `world.kind` has."""
    background: Annotated[Weight, Loss("extractor", "world", extra=True)] = 0.0
    """For `colour`: teaches what is not an object, in the data's own scenes."""
    saliency: Annotated[Weight, Loss("extractor", "world", extra=True)] = 0.0
    """For `colour`: the same for scenes that are new."""
    affinity: Annotated[Weight, Loss("extractor", "world", extra=True)] = 0.0
    """For `colour`: teaches which pixels belong together."""
    reconstruction: Annotated[Weight, Loss("extractor", "encoder", "world", extra=True)] = 0.0
    """Teaches slots' appearance, by rebuilding the frame or its features from them."""
    forecast: Annotated[Weight, Loss("dynamics", "world", "dynamics")] = 0.0
    """Teaches the dynamics, by the next slots."""
    next_frame: Annotated[Weight, Loss("dynamics", "world", "dynamics", extra=True)] = 0.0
    """For `colour`: teaches the dynamics, by the next frame."""
    action: Annotated[Weight, Loss("policy", "encoder", "world", "selector", "router", "head")] = (
        0.0
    )
    """Teaches the head, and through it the router and the selector."""
    skill: Annotated[Weight, Loss("policy", "router")] = 0.0
    """Teaches the router, from labelled motion."""
    orthogonality: Annotated[Weight, Loss("policy", "router")] = 0.0
    """Keeps the skills' embeddings apart."""
    hindsight: Annotated[Weight, Loss("selector", "selector", "router")] = 0.0
    """Teaches the selector, from where the demonstration went."""
    entropy: Annotated[Weight, Loss("selector", "selector", "router")] = 0.0
    """Keeps the selector from locking on to one slot."""
    information: Annotated[Weight, Loss("selector", "selector", "router")] = 0.0
    """Keeps the selector from ignoring the scene."""
    progress: Annotated[Weight, Loss("selector", "selector")] = 0.0
    """Teaches the score that planning ranks chunks by."""

    @property
    def weights(self) -> dict[str, float]:
        return {name: weight for name, weight in self if weight}

    @property
    def groups(self) -> set[LossGroup]:
        return {LOSSES[name].group for name in self.weights}


LOSSES = {
    name: note
    for name, field in Losses.model_fields.items()
    for note in field.metadata
    if isinstance(note, Loss)
}


class Optimizer(Section):
    kind: Literal["adamw", "muon"] = "adamw"
    """`muon` orthogonalises the updates of weight matrices, and is AdamW for the rest."""
    lr: Annotated[float, Field(gt=0)] = 1e-3
    """The peak learning rate."""
    weight_decay: Weight = 0.0
    """Of all but biases and norms."""
    warmup: Annotated[float, Field(ge=0, lt=1)] = 0.05
    """The share of steps before a cosine decay."""
    clip: Annotated[float, Field(gt=0)] | None = 1.0
    """The gradient's largest norm."""


class Stage(Section):
    train: Annotated[list[Part], Field(min_length=1)]
    """The parts that learn. The others are frozen. `dynamics` is a part of `world`."""
    losses: Losses
    """A weight for each."""
    steps: Steps
    """0 skips the stage."""
    batch_size: Annotated[int, Field(ge=1, le=limits.BATCH)] = 64
    """Clips for a world loss, decisions for a policy loss. All processes share it."""
    optimizer: Optimizer = Optimizer()
    ema: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """The decay of the weight average that the stage ends with, or 0 for none."""

    @model_validator(mode="after")
    def _every_part_has_a_loss(self) -> Self:
        for part in self.train:
            suitable = {name for name, loss in LOSSES.items() if part in loss.trains}
            if not suitable & self.losses.weights.keys():
                losses = ", ".join(sorted(suitable))
                raise Conflict(f"no loss trains '{part}'. Give weight to one of: {losses}", "train")
        return self


class Hardware(Section):
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """`auto` takes a GPU if there is one."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """Of training. `auto` takes bf16 where it is native."""
    devices: Count = 1
    """Training processes to start on this machine. Under torchrun or srun, those decide."""
    workers: CountOrZero = 0
    """Loader processes for each of them. They leave two cores free."""
    compile: bool = False
    """Whether training goes through `torch.compile`. On a CPU that needs a C++ compiler."""


class Checkpoint(Section):
    every_steps: PositiveInt = 1000
    """How often a stage is saved."""
    best_of: Count = 1
    """How many of the last checkpoints to choose the policy from, by rollouts."""
    episodes: Annotated[int, Field(ge=1, le=limits.EPISODES)] = 100
    """Rollouts for each of them."""

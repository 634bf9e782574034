"""The sections of a recipe that say how a policy is trained."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from composer.recipe.section import Conflict, Count, CountOrZero, Section, Share, Steps
from composer.system import limits

Part = Literal["encoder", "world", "dynamics", "selector", "router", "head"]
Weight = Annotated[float, Field(ge=0)]

LossGroup = Literal["extractor", "dynamics", "policy", "selector"]
"""The losses of a group are computed together, from one kind of batch."""
WORLD_GROUPS: frozenset[LossGroup] = frozenset({"extractor", "dynamics"})


class Loss:
    """Annotates a field of `Losses` with the loss's group and the parts that it trains."""

    def __init__(self, group: LossGroup, *trains: Part, extra: bool = False) -> None:
        """An `extra` loss exists only for an extractor that lists it in its `extra_losses`."""
        self.group, self.trains, self.is_extra = group, trains, extra


class Points(Section):
    state: Annotated[list[NonNegativeInt], Field(min_length=2, max_length=2)]
    """The two columns of the state that are x and y in the first camera's image."""
    action: Annotated[list[NonNegativeInt], Field(min_length=2, max_length=2)]
    """The two columns of the action that are x and y in that image."""
    extent: Annotated[float, Field(gt=0)]
    """The value that those columns have at the image's right and bottom edges. They are 0 at the
    left and the top."""


class Augmentation(Section):
    shift: CountOrZero = 0
    """Training shifts each image at random by up to this many pixels. It applies to cameras with
    dense features, and never to those that give slots."""
    drift: Share = 0.0
    """Training moves the robot's state by up to this share of the way to where another episode has
    it, and leads the actions back to the demonstration. The policy then learns to correct its
    course by what it sees. It applies to the position targets of `actions.relative_to`."""
    rewordings: CountOrZero = 0
    """Training also uses this many variants of each instruction, with near-synonyms and stray
    words. Long instructions and those in other scripts than the Latin are not varied."""
    mirror: Literal["left_right", "up_down", "diagonal", "antidiagonal"] | None = None
    """Adds each episode's mirror image about this axis to the training data. The task, the cameras
    and the instruction must stay valid in the mirror."""
    points: Points | None = None
    """Says which columns are positions in the image, so that they are mirrored and shifted with it.
    It is for a robot that moves in the image's plane."""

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
    """Trains the slot extractor, by the weighted sum of all the losses that its `world.kind`
    has."""
    background: Annotated[Weight, Loss("extractor", "world", extra=True)] = 0.0
    """Trains the model of the empty background in the data's own scenes. Only `world.kind=colour`
    has it."""
    saliency: Annotated[Weight, Loss("extractor", "world", extra=True)] = 0.0
    """Trains the network that tells objects from the background in unfamiliar scenes. Only
    `world.kind=colour` has it."""
    affinity: Annotated[Weight, Loss("extractor", "world", extra=True)] = 0.0
    """Trains the embedding that says which pixels belong to one object. Only `world.kind=colour`
    has it."""
    reconstruction: Annotated[Weight, Loss("extractor", "encoder", "world", extra=True)] = 0.0
    """Trains the slots' appearance, by reconstructing the image (`colour`) or its features
    (`slot_attention`) from them."""
    forecast: Annotated[Weight, Loss("dynamics", "world", "dynamics")] = 0.0
    """Trains the world model's dynamics to predict the next slots from the actions."""
    next_frame: Annotated[Weight, Loss("dynamics", "world", "dynamics", extra=True)] = 0.0
    """Trains the dynamics by decoding the predicted slots and comparing them with the next image.
    Only `world.kind=colour` has it."""
    action: Annotated[Weight, Loss("policy", "encoder", "world", "selector", "router", "head")] = (
        0.0
    )
    """The imitation loss. It trains the head, and through the head every other part that the stage
    trains."""
    skill: Annotated[Weight, Loss("policy", "router")] = 0.0
    """Trains the router to pick the skill that the demonstrated motion shows. If skills are
    listed or `auto` and no stage sets this weight, it is 0.02 wherever the router learns with the
    action loss."""
    orthogonality: Annotated[Weight, Loss("policy", "router")] = 0.0
    """Keeps the skills' embeddings apart from each other."""
    hindsight: Annotated[Weight, Loss("selector", "selector", "router")] = 0.0
    """The selector loss, also called the dwell-time loss. It trains the selector to pick the
    objects at which the robot spends its time in the demonstration."""
    entropy: Annotated[Weight, Loss("selector", "selector", "router")] = 0.0
    """Rewards an uncertain selection early in a stage, so that the selector does not lock on to one
    slot."""
    information: Annotated[Weight, Loss("selector", "selector", "router")] = 0.0
    """Rewards a selection that differs between scenes, so that the selector does not choose by the
    instruction alone."""
    progress: Annotated[Weight, Loss("selector", "selector")] = 0.0
    """Trains an estimate of how much of the task is done. Planning ranks sampled chunks by it."""
    value: Annotated[Weight, Loss("policy", "head")] = 0.0
    """Trains a critic to predict the reward that is still to come. A stage with this loss learns
    from rewards: it imitates the policy's own actions that turned out better than predicted."""
    action_value: Annotated[Weight, Loss("policy", "encoder", "router", "head")] = 0.0
    """In a stage with `value`, learns each action's value (Q) from all the slots. The head then
    imitates the best of several actions. It needs rewards at most steps, not only at a success."""
    attribution: Annotated[Weight, Loss("selector", "selector", "router")] = 0.0
    """With `action_value`, trains the selector to pick the objects whose positions decide that
    value."""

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


REWARD_LOSSES = {
    "action",
    "value",
    "action_value",
    "attribution",
    "skill",
    "orthogonality",
    "entropy",
    "information",
}
REWARD_KEYS = {"episodes", "rounds", "reward", "discount", "trace_decay", "memory", "exploration"}
"""The losses that a stage with rewards can have, and the keys that only it reads."""


class Optimizer(Section):
    kind: Literal["adamw", "muon"] = "adamw"
    """`adamw` is AdamW. `muon` orthogonalises the updates of weight matrices, and uses AdamW for
    all other weights."""
    lr: Annotated[float, Field(gt=0)] = 1e-3
    """The learning rate at the end of the warm-up, where it is highest."""
    weight_decay: Weight = 0.0
    """The weight decay. Biases and normalisation layers are exempt."""
    warmup: Annotated[float, Field(ge=0, lt=1)] = 0.05
    """The learning rate rises for this share of the stage's steps, and then falls along a
    cosine."""
    clip: Annotated[float, Field(gt=0)] | None = 1.0
    """Gradients are clipped to this norm. Null turns clipping off."""


class Stage(Section):
    train: Annotated[list[Part], Field(min_length=1)]
    """The parts that this stage trains. All others are frozen. `world` is the whole world model,
    which includes `dynamics`."""
    losses: Losses
    """The weight of each loss in this stage. A loss with the weight 0 is not trained on."""
    steps: Steps
    """The number of optimiser steps. A stage with 0 steps is skipped. `auto` draws 2,000
    times the square root of the data's frames as samples, and at least 300,000."""
    batch_size: Annotated[int, Field(ge=1, le=limits.BATCH)] = 64
    """The number of samples in one step, over all processes together. A sample is a short clip for
    the world model's losses, and one decision for the policy's."""
    repeats: CountOrZero = 0
    """Finding a frame's slots costs far more than training on them. So a stage that trains on
    frozen slots draws among fewer frames, spread evenly, until it sees each this many times. With
    0, or with `execution.history`, it draws among all."""
    optimizer: Optimizer = Optimizer()
    ema: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """The decay of an exponential moving average of the weights, which replaces them when the stage
    ends. 0 turns it off."""
    episodes: Annotated[int, Field(ge=0, le=limits.EPISODES)] = 0
    """A stage with the loss `value` plays this many episodes, or reads at most this many recorded
    ones. With 0 it is skipped."""
    rounds: Count = 20
    """Those episodes come in this many rounds, of at least 20 each. The steps are spread evenly
    between the rounds."""
    reward: Literal["success", "environment"] = "success"
    """`success` gives 1 for each task that is done, and `environment` takes the environment's own
    reward."""
    discount: Annotated[float, Field(gt=0, le=1)] = 0.98
    """A reward counts for this much less with each decision that comes before it."""
    trace_decay: Share = 0.9
    """The lambda of generalised advantage estimation. With 1 a decision is judged by all the
    rewards that follow, and with 0 by its own and the critic's next value."""
    memory: Steps = 20_000
    """The policy imitates the latest round, and earlier ones up to this many decisions."""
    exploration: Weight = 0.15
    """The deviation of the random offset that each played chunk gets, as a share of half the
    actions' range. It falls to a third of this by the last round."""

    @property
    def is_rewarded(self) -> bool:
        return bool(self.losses.value)

    @model_validator(mode="after")
    def _every_part_has_a_loss(self) -> Self:
        for part in self.train:
            suitable = {name for name, loss in LOSSES.items() if part in loss.trains}
            if not suitable & self.losses.weights.keys():
                losses = ", ".join(sorted(suitable))
                raise Conflict(f"no loss trains '{part}'. Give weight to one of: {losses}", "train")
        return self

    @model_validator(mode="after")
    def _can_learn_from_rewards(self) -> Self:
        if self.losses.attribution and not self.losses.action_value:
            raise Conflict("it needs the loss 'action_value'", "losses.attribution")
        if not self.is_rewarded:
            if self.losses.action_value:
                raise Conflict("it needs rewards. Add the loss 'value'", "losses.action_value")
            return self
        if unfit := self.losses.weights.keys() - REWARD_LOSSES:
            raise Conflict(
                "a stage that learns from rewards cannot use this loss. Set it to 0",
                f"losses.{min(unfit)}",
                "losses.value",
            )
        if {"world", "dynamics"} & set(self.train) or not self.losses.action:
            raise Conflict(
                "a stage that learns from rewards needs the loss 'action' and frozen slots",
                "train",
                "losses.action",
                "losses.value",
            )
        return self


class Hardware(Section):
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    """The device to train on. `auto` takes a CUDA GPU or Apple's (`mps`), if there is one."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """The precision of training. `auto` takes bf16 where the hardware supports it natively, and
    fp32 elsewhere."""
    devices: Count = 1
    """How many training processes to start on this machine. Under torchrun or srun, the launcher
    decides instead."""
    workers: CountOrZero = 0
    """How many data loader processes each training process gets. Fewer are started if they would
    not leave two cores free."""
    compile: bool = False
    """If true, training uses `torch.compile`. On a CPU that needs a C++ compiler."""


class Checkpoint(Section):
    every_steps: PositiveInt = 1000
    """A checkpoint is saved after every so many steps of a stage."""
    best_of: Count = 1
    """This many of the last checkpoints are rolled out in the environment, and the best becomes the
    policy. With 1, the last is taken without rollouts."""
    episodes: Annotated[int, Field(ge=1, le=limits.EPISODES)] = 100
    """How many episodes each of those checkpoints is rolled out for."""


class Wandb(Section):
    project: Annotated[str, Field(min_length=1)] | None = None
    """With a name, the recipe, the curves and the results also go to this project on Weights &
    Biases. With null, nothing is sent."""

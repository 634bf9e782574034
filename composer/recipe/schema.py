"""A whole recipe: the policy, its data, its training and its evaluation."""

from collections.abc import Mapping
from typing import Annotated, Any, Self, get_args

from pydantic import (
    BaseModel,
    Field,
    StringConstraints,
    model_validator,
)

from composer.recipe.data import Data, Root
from composer.recipe.evaluation import Evaluation
from composer.recipe.extractors import EXTRACTORS
from composer.recipe.heads import HEADS
from composer.recipe.model import Model, Router
from composer.recipe.section import Conflict, Seed
from composer.recipe.stages import (
    LOSSES,
    Augmentation,
    Checkpoint,
    Hardware,
    Part,
    Stage,
    Wandb,
)

PLANNING_NEEDS = (
    "planning needs selector.kind=topk, a head that samples, such as diffusion or flow, "
    "and training with the losses 'forecast' and 'progress'"
)


class Reevaluation(Model):
    """A trained policy's settings, and how to evaluate it."""

    data: Data = Data()
    evaluation: Evaluation = Evaluation()

    @classmethod
    def of(cls, recipe: "Recipe", **evaluation: Any) -> Self:
        """Those of a whole recipe, with some keys of its `evaluation` changed."""
        sections = {name: getattr(recipe, name) for name in cls.model_fields}
        sections["evaluation"] = recipe.evaluation.model_copy(update=evaluation)
        return cls(**sections)


class Recipe(Model):
    seed: Seed = 0
    """The random seed of the starting weights, the batches and the training noise. Recorded
    demonstrations are the same for every seed."""
    init: Root | None = None
    """Training goes on from this policy, with its weights, scaling, skills and model settings. It
    is a run's folder, its `policy/` or a Hub id."""
    data: Data = Data()
    augmentation: Augmentation = Augmentation()
    stages: Annotated[
        dict[Annotated[str, StringConstraints(pattern=r"^[\w-]+$")], Stage], Field(min_length=1)
    ]
    """The training stages, by name, in the order in which they run. Setting a stage to null removes
    one that is inherited."""
    hardware: Hardware = Hardware()
    checkpoint: Checkpoint = Checkpoint()
    wandb: Wandb = Wandb()
    evaluation: Evaluation = Evaluation()

    @property
    def skill_names(self) -> list[str]:
        """The listed names if a stage trains the router by the skill loss, or else numbers.

        Skills that are found in the data get their names and their count only then.
        """
        skills = Router().skills if self.router.skills == "auto" else self.router.skills
        if isinstance(skills, list) and self._teaches("router", "skill"):
            return [skill.name for skill in skills]
        return [f"skill {n}" for n in range(skills if isinstance(skills, int) else len(skills))]

    @property
    def finds_skills(self) -> bool:
        return self.router.skills == "auto" and self._teaches("router", "skill")

    @property
    def can_plan(self) -> bool:
        """Whether the policy can rank several sampled chunks by their forecasts."""
        kinds_fit = self.selector.kind == "topk" and self.head.is_random
        return (
            kinds_fit
            and any(self._teaches(part, "forecast") for part in ("world", "dynamics"))
            and self._teaches("selector", "progress")
        )

    @property
    def reward_stage(self) -> tuple[str, Stage] | None:
        """The stage that learns from rewards, by its name. It can only be the last."""
        name, stage = [*self.stages.items()][-1]
        return (name, stage) if stage.is_rewarded else None

    @property
    def only_improves(self) -> bool:
        """Whether a trained policy only learns from rewards, without any demonstration."""
        return bool(self.reward_stage) and len(self.stages) == 1

    def _teaches(self, part: Part, loss: str) -> bool:
        return any(
            s.steps and part in s.train and loss in s.losses.weights for s in self.stages.values()
        )

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.evaluation.candidates > 1 and not self.can_plan:
            raise Conflict(PLANNING_NEEDS, "evaluation.candidates")
        for name, stage in [*self.stages.items()][:-1]:
            if stage.is_rewarded:
                raise Conflict("only the last stage can learn from rewards", f"stages.{name}")
        if self.reward_stage and self.hardware.devices > 1:
            raise Conflict(
                "rewards are learned from in one process. Set it to 1", "hardware.devices"
            )
        acting = [s for s in self.stages.values() if s.losses.action]
        is_fitted = self.init or all(s.is_rewarded for s in acting)
        if self.router.egocentric and not (is_fitted and getattr(self.world, "cameras", 1) == 1):
            raise Conflict(
                "it is for a policy that learns from rewards alone, with slots from one camera",
                "router.egocentric",
            )
        if self.only_improves and not self.init:
            raise Conflict("this recipe improves a trained policy. Add init=RUN", "init")
        if not (self.only_improves or self.data.root or self.data.demonstrations):
            raise Conflict("this recipe needs a dataset. Add data.root=PATH", "data.root")
        for name, stage in self.stages.items():
            absent = {n for n, loss in LOSSES.items() if loss.is_extra} - self.world.extra_losses
            usable = {LOSSES[n].group for n in stage.losses.weights.keys() - absent}
            if not usable or "extractor" in stage.losses.groups - usable:
                raise Conflict(
                    f"these losses teach only world.kind=colour. For {self.world.kind}, add "
                    "slots: 1",
                    f"stages.{name}.losses",
                    "world.kind",
                )
            if stage.losses.skill and isinstance(self.router.skills, int):
                raise Conflict(
                    "the skill loss needs to know each skill's motion. List them in router.skills, "
                    "set that to auto, or set this loss to 0",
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
KINDS |= {"head": HEADS, "world": EXTRACTORS}

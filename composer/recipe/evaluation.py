"""The `evaluation` section: where a policy is rolled out, and how often."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, JsonValue, NonNegativeInt, PositiveInt

from composer.recipe.section import Count, CountOrZero, Section, Seed
from composer.system import limits


class GymMapping(Section):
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
    """The keys that every environment takes. Any others are `options`, for it to check."""

    model_config = ConfigDict(extra="allow")

    env: GymMapping | None = None
    """Any Gymnasium environment to roll out in, in place of the data's own."""
    episodes: Annotated[int, Field(ge=0, le=limits.EPISODES)] = 200
    """0 skips evaluation."""
    seed: Seed = 0
    """Another gives other starts."""
    split: Literal["exam", "tune", "train"] = "exam"
    """`exam` is for final figures, and `tune` for choosing settings."""
    workers: CountOrZero = 0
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

    @property
    def options(self) -> dict[str, Any]:
        return dict(self.model_extra or {})

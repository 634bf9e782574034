"""The `evaluation` section: where a policy is rolled out, and how often."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, JsonValue, NonNegativeInt, PositiveInt

from composer.recipe.section import Count, CountOrZero, Section, Seed
from composer.system import limits


class GymMapping(Section):
    """Any Gymnasium environment, and where its observations hold what the policy takes."""

    id: str
    """The id to pass to `gymnasium.make`. With `PACKAGE:ID`, that package is imported first."""
    options: dict[str, JsonValue] = {}
    """These keyword arguments are passed to `gymnasium.make`."""
    images: dict[str, str] = {}
    """Maps each of the policy's cameras to a key of the observation, or to `render` for the
    environment's own picture. A camera that is left out is read from `images.CAMERA`."""
    state: Annotated[list[str], Field(min_length=1)] = ["state"]
    """These keys of the observation are joined to make the robot's state. The key `""` stands for
    the whole observation."""
    state_columns: list[NonNegativeInt] | None = None
    """Only these columns of the joined state are kept. With null, all are."""
    instruction: str | None = None
    """The instruction is read from this key of the observation or of `info`. With null, it is read
    from `instruction` if that is there, and is empty otherwise."""
    success: str = "success"
    """Success is read from this key of `info`. With `terminated`, every episode that terminates is
    a success."""
    steps: PositiveInt = 1000
    """An episode ends after this many steps, if the environment has not ended it before."""


class Evaluation(Section):
    """The keys that every environment takes. An environment may add keys of its own."""

    model_config = ConfigDict(extra="allow")

    env: GymMapping | None = None
    """The policy is rolled out in this Gymnasium environment. With null, it is rolled out in the
    environment that its data came from, if there is one."""
    episodes: Annotated[int, Field(ge=0, le=limits.EPISODES)] = 200
    """This many episodes are rolled out. With 0, evaluation is skipped."""
    seed: Seed = 0
    """Chooses the episodes' starts. Where a benchmark has fixed starts, seed 0 gives those, and any
    other seed draws new ones."""
    split: Literal["exam", "tune", "train"] = "exam"
    """`exam` is the test split, for final figures. `tune` is the validation split, for choosing
    settings. `train` has the conditions in which demonstrations are recorded."""
    workers: CountOrZero = 0
    """This many processes share the episodes, and each loads the policy. With 0, the number follows
    from the cores and from the GPU's free memory; under `env` it is 1."""
    instruction: str | None = None
    """The policy gets this sentence in every episode, in place of the environment's."""
    drop_targets: bool = False
    """Keeps the selector from choosing the slots of the task's objects, to test whether the policy
    relies on them. The simulator's true masks tell which slots those are."""
    candidates: Count = 1
    """Each decision samples this many action chunks, and takes the one whose forecast shows the
    most progress. With 1, there is no such planning."""
    pictures: NonNegativeInt = 3
    """Each process draws a picture of this many successes, and of as many failures."""
    recorded: PositiveInt = 5
    """Where there is no simulator, this many recorded episodes are traced."""

    @property
    def options(self) -> dict[str, Any]:
        """The further keys, which the environment checks."""
        return dict(self.model_extra or {})

"""The `actions` and `execution` sections: how actions are represented, and how chunks are run."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt

from composer.recipe.section import Count, Section


class Actions(Section):
    relative_to: Annotated[list[NonNegativeInt | None], Field(min_length=1)] | None = None
    """For each action column, the state column that it is predicted as an offset from, or null."""
    scaling: Literal["trimmed", "minmax", "meanstd"] = "trimmed"
    """`trimmed` is `minmax` without the outer 0.1% at each end."""


class Execution(Section):
    history: Count = 1
    """Observations that a decision uses. The older ones enter as changes."""
    execute: Count = 4
    """Actions run from a chunk before the next decision."""
    delay: NonNegativeInt = 0
    """Steps for which the old chunk runs on while the next is computed."""
    join: bool = True
    """Whether a delayed chunk is guided to go on from the old one."""
    glance: bool = True
    """Whether velocities come from a look at the frame before, or from the decision before."""
    ensemble: float | None = None
    """With m, decide at every step and average with weights exp(-m i), the oldest being i = 0."""
    noise: NonNegativeFloat = 1.0
    """Scales the noise that a sample starts from. Below 1, a head keeps to its likelier ways."""
    magnify: Annotated[float, Field(ge=1)] = 1.0
    """Shows a slot that is near where its object always ends this many times as far from there."""

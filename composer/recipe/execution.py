"""The `actions` and `execution` sections: how actions are represented, and how chunks are run."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt

from composer.recipe.section import Count, Section


class Actions(Section):
    relative_to: Annotated[list[NonNegativeInt | None], Field(min_length=1)] | None = None
    """For each action column, this names the state column that it is predicted as an offset from.
    With null, the column stays absolute."""
    scaling: Literal["trimmed", "minmax", "meanstd", "stepwise"] = "trimmed"
    """This chooses how actions are normalised. `trimmed` is `minmax` without the outer 0.1% at each
    end. `stepwise` is `trimmed` for each step of a chunk separately, which makes the first steps of
    relative actions more precise."""


class Execution(Section):
    history: Count = 1
    """A decision uses this many observations. The older ones enter as changes since then."""
    execute: Count = 4
    """This many actions of a chunk are executed before the next decision. With a delay it is
    lowered as far as the chunk's length requires. `auto` makes it 0.4 seconds of the data, and at
    least 4 actions."""
    delay: NonNegativeInt = 0
    """The old chunk runs on for this many steps while the next is computed in the background."""
    join: bool = True
    """With a delay, real-time chunking guides each new chunk to continue the old one."""
    glance: bool = True
    """Objects' velocities come from the frame just before a decision. With false, they come from
    the decision before, which is cheaper."""
    ensemble: float | None = None
    """With a number m, the policy decides at every step and averages all chunks with weights exp(-m
    i), where i = 0 is the oldest. This is ACT's temporal ensembling."""
    noise: NonNegativeFloat = 1.0
    """This scales the noise that sampling starts from. Below 1, a head keeps to its likelier
    motions."""
    magnify: Annotated[float, Field(ge=1)] = 1.0
    """This exaggerates the last few pixels of error. When an object is near its usual final
    position, the policy sees its offset multiplied by this factor."""
    margin: NonNegativeFloat | None = 0.05
    """Actions may exceed the demonstrated range and step size by this share of them. With null,
    they are not limited."""
    state_tolerance: NonNegativeFloat | None = 2.0
    """A state is refused if a column lies outside its demonstrated range by more than this many
    times that range. With null, no state is."""
    check_cameras: bool = True
    """A camera that is blank, frozen or shows only noise is refused."""
    check_instruction: bool = True
    """The robot holds still when nothing in view fits the instruction."""

"""The envelope: what the demonstrations showed, which a running policy is kept within.

`training/envelope.py` measures it, and `runtime/guard.py` and `runtime/limits.py` enforce it.
"""

from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, NonNegativeInt

from composer.system import limits

UNBOUNDED = 1e30


class Facts(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Column(Facts):
    """One column of the state or the action, in the dataset's own units."""

    low: float = -UNBOUNDED
    high: float = UNBOUNDED
    """For an angle that wraps, these two lie around its mean direction, and may pass the wrap."""
    step: NonNegativeFloat = UNBOUNDED
    """Its largest change from one frame to the next."""
    period: NonNegativeFloat = 0.0
    """Of an angle that wraps, or else 0."""
    period_start: float = 0.0
    """The value at which the data's angles wrap: 0, or minus half the period."""


class ActionColumn(Column):
    is_velocity: bool = False
    """A velocity or a displacement holds the robot still at 0. Any other does so by repeating."""
    state_column: NonNegativeInt | None = None
    gain: float = 0.0
    offset: float = 0.0
    """With no earlier action to repeat, it is `gain * state[state_column] + offset`."""
    lead: NonNegativeFloat = UNBOUNDED
    """For a position target, the furthest that it was ever ahead of that state column."""

    @property
    def is_position(self) -> bool:
        return self.lead < UNBOUNDED


class CameraBounds(Facts):
    least_contrast: float = -1.0
    """A flatter image is blank."""
    flat_shades: tuple[float, float] | None = None
    """The range of brightness in which the demonstrations had flat images. Those are not blank."""
    most_roughness: float = UNBOUNDED
    """A rougher image is noise."""
    most_unseen_motion: float = UNBOUNDED
    """If the state moves further while the image stays the same, the camera is frozen."""


class Envelope(Facts):
    state: list[Column]
    action: list[ActionColumn]
    cameras: dict[str, CameraBounds]
    things: list[str] = []
    """What the instructions spoke of, for messages."""
    known_words: Annotated[int, Field(ge=0, le=limits.COUNT)] = 0
    """How many words' embeddings the policy holds. With none, it takes every instruction."""
    only_instruction: str | None = None
    """The instruction, if all demonstrations had the same."""
    sees_targets: bool = False
    """Whether the selector reliably tells that the task's object is in view."""
    patience: NonNegativeInt = 0
    """For how many policy steps that object may be hidden, once it has been seen."""
    last_step: list[list[float]] = []
    """For a policy with a history: how each column of the state changed in the last step, as
    weights on the last two actions, the state and 1. A column that they do not tell has none."""

    @classmethod
    def unbounded(cls, state: int, action: int, cameras: list[str]) -> Self:
        return cls(
            state=[Column()] * state,
            action=[ActionColumn()] * action,
            cameras=dict.fromkeys(cameras, CameraBounds()),
        )

"""What each found skill means, stored with the policy so that it needs no data and no robot file.

`training/found_skills.py` finds it, and `skills/motions.py` explains it and labels chunks by it.
"""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, NonNegativeInt

from composer.policy.envelope import UNBOUNDED, Facts
from composer.system import limits

Vector = tuple[float, float, float]
HAND_COLUMNS = 6


class MovingColumn(Facts):
    """One column of the action."""

    is_speed: bool = False
    period: NonNegativeFloat = 0.0
    low: float = -UNBOUNDED
    high: float = UNBOUNDED
    """The demonstrated range, unless the column is a speed or wraps."""


class Joint(Facts):
    """In the base's frame, with every joint at 0."""

    axis: Vector
    anchor: Vector
    slides: bool
    state_column: NonNegativeInt
    unit: float
    """Radians or metres for each unit of that column."""
    action_column: NonNegativeInt
    gain: float
    """Radians or metres for each unit of that column's motion."""


class Arm(Facts):
    joints: Annotated[tuple[Joint, ...], Field(min_length=1, max_length=limits.COUNT)]
    tip: Vector


class Direction(Facts):
    """The motion that is one skill."""

    weights: tuple[tuple[NonNegativeInt, float], ...]
    """Columns of the motion, each with its weight."""
    is_signed: bool = True


class Vocabulary(Facts):
    columns: tuple[MovingColumn, ...]
    arms: tuple[Arm, ...] = ()
    directions: Annotated[tuple[Direction, ...], Field(max_length=limits.COUNT)] = ()
    """One for each of the policy's skills."""

    @property
    def width(self) -> int:
        """The columns of a motion."""
        return len(self.columns) + HAND_COLUMNS * len(self.arms)

    def fits(self, state: int, action: int, skills: int) -> bool:
        joints = [joint for arm in self.arms for joint in arm.joints]
        return (
            (len(self.columns), len(self.directions)) == (action, skills)
            and all(j.state_column < state and j.action_column < action for j in joints)
            and all(column < self.width for d in self.directions for column, _ in d.weights)
        )

"""What all sections of a recipe have in common. Their fields' docstrings are the reference page."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from composer import limits

Share = Annotated[float, Field(ge=0, le=1)]
Width = Annotated[int, Field(gt=0, le=limits.WIDTH, multiple_of=32)]
Count = Annotated[int, Field(ge=1, le=limits.COUNT)]
CountOrNone = Annotated[int, Field(ge=0, le=limits.COUNT)]
Side = Annotated[int, Field(ge=16, le=limits.SIDE)]
Steps = Annotated[int, Field(ge=0, le=limits.STEPS)]
Expansion = Annotated[float, Field(ge=1, le=64)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class Conflict(ValueError):
    """A value that is wrong only because of another. `keys` are dotted, from the section."""

    def __init__(self, message: str, *keys: str) -> None:
        super().__init__(message)
        self.keys = keys

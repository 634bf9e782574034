"""What a policy expects and gives. It comes from the data, so no recipe repeats it."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, Field, NonNegativeInt, PositiveFloat, model_validator

from composer.data.images import resized
from composer.policy.envelope import Envelope
from composer.policy.vocabulary import Vocabulary
from composer.recipe.section import Count
from composer.system import limits

Side = Annotated[int, Field(ge=1, le=limits.SIDE)]
Size = tuple[Side, Side]


class Spec(BaseModel, frozen=True):
    cameras: dict[str, Size]
    """Height and width. The first camera is the scene's, which traces show."""
    recorded: dict[str, Size] = {}
    """The cameras' sizes in the data. Such images are shrunk as they were for training."""
    state: Annotated[int, Field(ge=0, le=limits.COLUMNS)]
    action: Annotated[int, Field(ge=1, le=limits.COLUMNS)]
    state_names: list[str] = []
    action_names: list[str] = []
    """One for each column, if the data named them."""
    fps: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    """The data's frames a second, if it said. Each frame is one policy step."""
    history: Count = 1
    """The most observations that one decision can use."""
    action_repeat: Count = 1
    """For how many of the robot's steps each action lasts."""
    action_offset: NonNegativeInt = 0
    """The `data.action_offset` that it was trained with."""
    state_periods: dict[int, PositiveFloat] = {}
    action_periods: dict[int, PositiveFloat] = {}
    """By column, the period of each angle that wraps."""
    switches: tuple[int, ...] = ()
    action_limit: float | None = None
    skills: list[str]
    vocabulary: Vocabulary | None = None
    """What the skills mean, if they were found in the data."""
    names: Annotated[list[str], Field(max_length=limits.COUNT)] = []
    """That a slot may get."""
    sentence_width: Annotated[int, Field(ge=1, le=limits.WIDTH)]
    prompt_width: Annotated[int, Field(ge=1, le=limits.WIDTH)] | None = None
    """That of CLIP's embeddings of the skills, if it is not the sentence's."""
    word_width: Annotated[int, Field(ge=1, le=limits.WIDTH)]
    has_language: bool = True
    can_plan: bool = False
    can_magnify: bool = False
    reward: Literal["success", "environment"] | None = None
    """What its critic predicts, if it has learned from rewards."""
    simulator: str | None = None
    simulator_options: dict[str, Any] = {}
    data: str = ""
    """Where the demonstrations came from."""
    envelope: Envelope | None = None
    """It is measured after training. Policies of formats 1 and 2 have none."""

    @model_validator(mode="after")
    def _columns_exist(self) -> Self:
        envelope, sizes = self.bounds, (self.state, self.action, len(self.skills))
        states = [*self.state_periods, *(c.state_column or 0 for c in envelope.action if c.gain)]
        if (
            (len(envelope.state), len(envelope.action)) != (self.state, self.action)
            or len(envelope.last_step) not in (0, self.state)
            or not {*map(len, envelope.last_step)} <= {0, 2 * self.action + self.state + 1}
            or envelope.cameras.keys() != self.cameras.keys()
            or not set(states) <= set(range(self.state))
            or not {*self.action_periods, *self.switches} <= set(range(self.action))
            or (self.vocabulary and not self.vocabulary.fits(*sizes))
        ):
            raise ValueError("it describes columns or cameras that the policy does not have")
        return self

    @property
    def bounds(self) -> Envelope:
        """The envelope, or without one, bounds that nothing reaches."""
        return self.envelope or Envelope.unbounded(self.state, self.action, list(self.cameras))

    @property
    def ignores_instructions(self) -> bool:
        """A policy that was trained without language would only be disturbed by any."""
        return self.envelope is not None and not self.has_language

    @property
    def robot_fps(self) -> float | None:
        """The rate at which the robot is to be given actions."""
        return self.fps and self.fps * self.action_repeat

    @property
    def scene_camera(self) -> str:
        """It is "" for a policy that acts on its state alone."""
        return next(iter(self.cameras), "")

    @property
    def proprioception(self) -> int:
        """The width of the state, with its change and a flag for each earlier observation."""
        return self.state + (self.history - 1) * (self.state + 1)

    def holding_action(self, state: np.ndarray, last: np.ndarray) -> np.ndarray:
        """The action that keeps the robot where it is: its position, no speed, the same grip."""
        action = last.copy()
        for index, column in enumerate(self.bounds.action):
            if column.is_velocity:
                action[index] = 0
            elif column.is_position:
                action[index] = state[column.state_column]
        return action

    def checked(self, observation: Mapping[str, Any]) -> dict[str, Any]:
        """A copy, as the policy takes it. Raises a ValueError that names the field at fault."""
        for field in ("images", "state", "instruction"):
            if not isinstance(observation, Mapping) or field not in observation:
                raise ValueError(f"The observation has no '{field}'.")
        images, taken = observation["images"], {}
        for camera, size in self.cameras.items():
            if not isinstance(images, Mapping) or camera not in images:
                raise ValueError(f"The observation's 'images' have no camera '{camera}'.")
            image = _array(images[camera], f"Camera '{camera}'")
            shapes = dict.fromkeys([(*self.recorded.get(camera, size), 3), (*size, 3)])
            if image.dtype != np.uint8 or image.shape not in shapes:
                raise ValueError(
                    f"Camera '{camera}' must give uint8 of shape {' or '.join(map(str, shapes))}, "
                    f"not {image.dtype} of shape {image.shape}."
                )
            taken[camera] = np.array(resized(image, size), order="C")
        state = _array(observation["state"], "'state'").copy()
        if (
            state.shape != (self.state,)
            or state.dtype.kind not in "fiu"
            or not (np.abs(state) < np.finfo(np.float32).max).all()
        ):
            raise ValueError(f"'state' must be {self.state} finite numbers, not {state}.")
        if not isinstance(observation["instruction"], str):
            raise ValueError("'instruction' must be text. Data without language uses \"\".")
        return {"images": taken, "state": state, "instruction": observation["instruction"]}


def _array(value: Any, field: str) -> np.ndarray:
    try:
        return np.asarray(value)
    except (RuntimeError, TypeError, ValueError) as error:
        raise ValueError(f"{field} is not an array of numbers: {error}") from error

"""What a policy expects and gives. It comes from the data, so no recipe repeats it."""

from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, Field

from composer.data.images import resized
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
    angles: tuple[int, ...] = ()
    switches: tuple[int, ...] = ()
    action_limit: float | None = None
    skills: list[str]
    names: Annotated[list[str], Field(max_length=limits.COUNT)] = []
    """That a slot may get."""
    sentence_width: Annotated[int, Field(ge=1, le=limits.WIDTH)]
    word_width: Annotated[int, Field(ge=1, le=limits.WIDTH)]
    has_language: bool = True
    can_plan: bool = False
    can_magnify: bool = False
    simulator: str | None = None
    simulator_options: dict[str, Any] = {}
    data: str = ""
    """Where the demonstrations came from."""

    @property
    def scene_camera(self) -> str:
        """It is "" for a policy that acts on its state alone."""
        return next(iter(self.cameras), "")

    @property
    def proprioception(self) -> int:
        """The width of the state, with its change and a flag for each earlier observation."""
        return self.state + (self.history - 1) * (self.state + 1)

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

    def legal(self, actions: np.ndarray) -> np.ndarray:
        """Brings actions within what the robot accepts."""
        actions = actions.copy()
        if self.action_limit is not None:
            actions = actions.clip(-self.action_limit, self.action_limit)
        actions[..., self.switches] = np.where(actions[..., self.switches] > 0, 1, -1)
        return actions


def _array(value: Any, field: str) -> np.ndarray:
    try:
        return np.asarray(value)
    except (RuntimeError, TypeError, ValueError) as error:
        raise ValueError(f"{field} is not an array of numbers: {error}") from error

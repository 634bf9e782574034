"""What a policy expects and gives. It comes from the data, so no recipe repeats it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import BaseModel


class Spec(BaseModel, frozen=True):
    cameras: dict[str, tuple[int, int]]
    """Height and width. The first camera is the scene's, which the slots come from."""
    state: int
    action: int
    history: int = 1
    """The most observations that one decision can use."""
    angles: tuple[int, ...] = ()
    switches: tuple[int, ...] = ()
    action_limit: float | None = None
    skills: list[str]
    sentence_width: int
    word_width: int
    can_plan: bool = False
    simulator: str | None = None
    data: str = ""
    """Where the demonstrations came from."""

    @property
    def scene_camera(self) -> str:
        return next(iter(self.cameras))

    def check(self, observation: Mapping[str, Any]) -> None:
        """Raises a ValueError that names the field at fault."""
        for field in ("images", "state", "instruction"):
            if not isinstance(observation, Mapping) or field not in observation:
                raise ValueError(f"The observation has no '{field}'.")
        images = observation["images"]
        for camera, size in self.cameras.items():
            if not isinstance(images, Mapping) or camera not in images:
                raise ValueError(f"The observation's 'images' have no camera '{camera}'.")
            image = np.asarray(images[camera])
            if image.dtype != np.uint8 or image.shape != (*size, 3):
                raise ValueError(
                    f"Camera '{camera}' must give uint8 of shape {(*size, 3)}, "
                    f"not {image.dtype} of shape {image.shape}."
                )
        state = np.asarray(observation["state"])
        if (
            state.shape != (self.state,)
            or state.dtype.kind not in "fiu"
            or not np.isfinite(state).all()
        ):
            raise ValueError(f"'state' must be {self.state} finite numbers, not {state}.")
        if not isinstance(observation["instruction"], str):
            raise ValueError("'instruction' must be text. Data without language uses \"\".")

    def legal(self, actions: np.ndarray) -> np.ndarray:
        """Brings actions within what the robot accepts."""
        actions = actions.copy()
        if self.action_limit is not None:
            actions = actions.clip(-self.action_limit, self.action_limit)
        actions[..., self.switches] = np.where(actions[..., self.switches] > 0, 1, -1)
        return actions

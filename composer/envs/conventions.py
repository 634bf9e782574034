"""What all our Gymnasium environments do in the same way."""

from collections.abc import Mapping

import numpy as np
from gymnasium import spaces

from composer.envs import split_number

SEEDS_APART = 1_000_000
"""An episode is reset with `evaluation.seed` times this, plus its own number."""
POSE = ("x", "y", "z", "roll", "pitch", "yaw")
RELATIVE_ACTION = (*(f"delta_{axis}" for axis in POSE), "gripper")
CALVIN_STATE = (*POSE, "gripper_width", *(f"joint_{n}" for n in range(1, 8)), "gripper_command")
"""The column names of CALVIN's `rel_actions` and `robot_obs`, which the tabletop follows."""


def observation_space(
    sides: Mapping[str, int], state: spaces.Box, instruction: spaces.Text | None = None
) -> spaces.Dict:
    """The space of observations from square cameras. Without language, the instruction is empty."""
    images = {name: spaces.Box(0, 255, (n, n, 3), np.uint8) for name, n in sides.items()}
    said = spaces.Text(0, min_length=0) if instruction is None else instruction
    return spaces.Dict(images=spaces.Dict(dict(images)), state=state, instruction=said)


def checked_action(action: np.ndarray, columns: int) -> np.ndarray:
    """The action as float64. Raises if it has another shape, or is not finite."""
    action = np.asarray(action, dtype=np.float64)
    if action.shape != (columns,) or not np.isfinite(action).all():
        raise ValueError(
            f"An action is {columns} finite number{'s' * (columns > 1)}, not {action}."
        )
    return action


def start_for(
    seeded: np.random.Generator, seed: int | None, split: int
) -> int | np.random.Generator:
    """The number of one of a benchmark's fixed starts, or else a generator to draw a start with.

    The fixed starts are the test split's, under `evaluation.seed` 0. Any other seed or split draws
    its own, since there are too few fixed ones to give each seed others.
    """
    number = int(seeded.integers(2**63))
    if split == split_number("exam") and (seed is None or seed < SEEDS_APART):
        return number if seed is None else seed
    return np.random.default_rng([number, split])

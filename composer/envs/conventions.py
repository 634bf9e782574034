"""What all our Gymnasium environments do in the same way."""

from collections.abc import Mapping

import numpy as np
from gymnasium import spaces

from composer.envs import split_number


def observation_space(
    sides: Mapping[str, int], state: spaces.Box, instruction: spaces.Text | None = None
) -> spaces.Dict:
    """Each camera is a square. A world without language says nothing."""
    images = {name: spaces.Box(0, 255, (n, n, 3), np.uint8) for name, n in sides.items()}
    said = spaces.Text(0, min_length=0) if instruction is None else instruction
    return spaces.Dict(images=spaces.Dict(dict(images)), state=state, instruction=said)


def checked_action(action: np.ndarray, columns: int) -> np.ndarray:
    action = np.asarray(action, dtype=np.float64)
    if action.shape != (columns,) or not np.isfinite(action).all():
        raise ValueError(
            f"An action is {columns} finite number{'s' * (columns > 1)}, not {action}."
        )
    return action


def start_for(
    seeded: np.random.Generator, seed: int | None, split: int
) -> int | np.random.Generator:
    """In an exam of fixed starts, the number of one. In another split, what to draw one with."""
    number = int(seeded.integers(2**63))
    if split == split_number("exam"):
        return number if seed is None else seed
    return np.random.default_rng([number, split])

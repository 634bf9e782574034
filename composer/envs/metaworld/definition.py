"""Meta-World's requirements, columns and recorder."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from composer.data.dataset import Dataset
from composer.envs.base import RecordableEnvironment
from composer.envs.metaworld import REQUIREMENT


class MetaWorld(RecordableEnvironment):
    id = "composer/MetaWorld-v0"
    entry_point = "composer.envs.metaworld.env:MetaWorldEnv"
    description = "Meta-World's scripted experts (not its published benchmark)"
    requirement, libraries = REQUIREMENT, ("metaworld", "mujoco")
    recipe, cameras, state, action = "metaworld", ("static", "wrist"), 4, 4
    fps, state_names = 80, ("x", "y", "z", "gripper_opening")
    action_names = ("delta_x", "delta_y", "delta_z", "gripper")

    def adopt(self, dataset: Dataset) -> None:
        super().adopt(dataset)
        if dataset.simulator == self.id:
            dataset.action_limit = 1.0

    def record(
        self, out: Path, episodes: int, seed: int, cameras: Sequence[str], **options: Any
    ) -> None:
        from composer.envs.metaworld.recorder import record

        record(self.id, out, episodes, seed)

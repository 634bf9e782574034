"""The obstacle environment's options, recorder and plot."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from composer.envs.base import Evaluated, RecordableEnvironment
from composer.envs.obstacle.env import MOST_OFFSET
from composer.recipe.section import Section


class ObstacleOptions(Section):
    offset: Annotated[float, Field(ge=-MOST_OFFSET, le=MOST_OFFSET)] | None = None
    """The obstacle stands at this x in every episode. With null, its place varies."""


class Obstacle(RecordableEnvironment):
    id = "composer/Obstacle-v0"
    entry_point = "composer.envs.obstacle.env:ObstacleEnv"
    description = "the built-in obstacle environment"
    options = ObstacleOptions
    has_masks = True
    at_once = 32
    recipe, cameras, state, action = "obstacle", ("img",), 2, 1
    state_names, action_names = ("x", "height"), ("next_x",)

    def record(
        self, out: Path, episodes: int, seed: int, cameras: Sequence[str], **options: Any
    ) -> None:
        from composer.envs.obstacle.recorder import record

        record(self.id, out, episodes, seed)

    def draw_paths(self, columns: Mapping[str, Mapping[str, Evaluated]], path: Path) -> None:
        from composer.envs.obstacle.paths import draw_paths

        draw_paths(columns, path)

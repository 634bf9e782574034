"""The options and the recorder of the two tabletop environments."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from composer.envs.base import RecordableEnvironment
from composer.envs.conventions import CALVIN_STATE, RELATIVE_ACTION
from composer.envs.tabletop import MOST_DISTRACTORS, STEP_SECONDS
from composer.recipe.section import Section


class TabletopOptions(Section):
    distractors: Annotated[int, Field(ge=0, le=MOST_DISTRACTORS)] = 3
    """This many objects that no task concerns stand on the table."""
    texture: bool = False
    """The table has a texture that training never saw."""
    lighting: bool = False
    """The light differs from that in training."""
    camera: bool = False
    """The static camera is moved a little."""
    move_target: bool = False
    """Every task is to lift a block, which jumps to another place as the gripper sets out."""


class TabletopRecording(Section):
    task: str | None = Field(None, description="record only this kind of task")


class Tabletop(RecordableEnvironment):
    id = "composer/Tabletop-v0"
    entry_point = "composer.envs.tabletop.env:TabletopEnv"
    description = "the built-in tabletop environment (no CALVIN score)"
    options, recording_options = TabletopOptions, TabletopRecording
    libraries = ("mujoco",)
    has_masks = True
    at_once = 8
    recipe, cameras, state, action = "sdp_calvin", ("static", "wrist"), 15, 7
    fps, state_names, action_names = 1 / STEP_SECONDS, CALVIN_STATE, RELATIVE_ACTION

    def record(
        self, out: Path, episodes: int, seed: int, cameras: Sequence[str], **options: Any
    ) -> None:
        from composer.envs.tabletop.recorder import record

        record(self.id, out, episodes, seed, tuple(cameras), **options)


class RealisticTabletop(Tabletop):
    id = "composer/Tabletop-v1"
    entry_point = "composer.envs.tabletop.env:RealisticTabletopEnv"
    description = "the built-in realistic tabletop environment (no CALVIN score)"

"""What commands must know of each world before they import it."""

from importlib.util import find_spec
from typing import NamedTuple

from composer.errors import InputError

TABLETOP, OBSTACLE, PUSHT = "composer/Tabletop-v0", "composer/Obstacle-v0", "composer/PushT-v0"


class Simulator(NamedTuple):
    entry_point: str
    options: tuple[str, ...]
    """The `evaluation` settings that it is made with."""
    extra: tuple[str, str] | None = None
    """The module that it needs, and our extra that installs it."""


class Recordable(NamedTuple):
    """A built-in world with a scripted expert."""

    simulator: str
    recorder: str
    """A module with `record(out, episodes, seed)`."""
    recipe: str
    cameras: tuple[str, ...]
    state: int
    action: int


SIMULATORS = {
    TABLETOP: Simulator(
        "composer.envs.tabletop.env:TabletopEnv",
        ("split", "distractors", "texture", "lighting", "camera", "move_target"),
    ),
    OBSTACLE: Simulator("composer.envs.obstacle.env:ObstacleEnv", ("split", "offset")),
    PUSHT: Simulator("composer.envs.pusht:PushTEnv", ("split",), ("gym_pusht", "pusht")),
}
BUILT_IN = {
    "tabletop": Recordable(
        TABLETOP, "composer.envs.tabletop.recorder", "sdp_calvin", ("static", "wrist"), 15, 7
    ),
    "obstacle": Recordable(OBSTACLE, "composer.envs.obstacle.recorder", "obstacle", ("img",), 2, 1),
}


def require_installed(simulator: str) -> None:
    if (extra := SIMULATORS[simulator].extra) and not find_spec(extra[0]):
        raise InputError(
            f"{simulator} needs {extra[0]}. In policy-composer's folder, run: "
            f'pip install ".[{extra[1]}]"'
        )

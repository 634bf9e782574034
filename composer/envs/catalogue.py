"""What commands must know of each world before they import it."""

from importlib.util import find_spec
from typing import NamedTuple

from composer.errors import InputError

TABLETOP, OBSTACLE, PUSHT = "composer/Tabletop-v0", "composer/Obstacle-v0", "composer/PushT-v0"
CALVIN = "composer/Calvin-v0"


class Simulator(NamedTuple):
    entry_point: str
    options: tuple[str, ...]
    """The `evaluation` settings that concern it, and not every simulator."""
    needs: tuple[str, str] | None = None
    """A module that is not always installed, and how to get it."""


class Recordable(NamedTuple):
    """A world with a scripted expert."""

    simulator: str
    recorder: str
    """A module with `record(out, episodes, seed)`."""
    recipe: str
    cameras: tuple[str, ...]
    state: int
    action: int


INSTALL = "In policy-composer's folder, run: pip install"
SIMULATORS = {
    TABLETOP: Simulator(
        "composer.envs.tabletop.env:TabletopEnv",
        ("split", "distractors", "texture", "lighting", "camera", "move_target"),
    ),
    OBSTACLE: Simulator("composer.envs.obstacle.env:ObstacleEnv", ("split", "offset")),
    PUSHT: Simulator(
        "composer.envs.pusht:PushTEnv", ("split",), ("gym_pusht", f'{INSTALL} ".[pusht]"')
    ),
    CALVIN: Simulator(
        "composer.envs.calvin.env:CalvinEnv",
        ("split", "sentences", "workers"),
        ("calvin_env", f'Install a git clone of mees/calvin_env. {INSTALL} ".[calvin]"'),
    ),
}
BUILT_IN = {
    "tabletop": Recordable(
        TABLETOP, "composer.envs.tabletop.recorder", "sdp_calvin", ("static", "wrist"), 15, 7
    ),
    "obstacle": Recordable(OBSTACLE, "composer.envs.obstacle.recorder", "obstacle", ("img",), 2, 1),
    "calvin": Recordable(
        CALVIN, "composer.envs.calvin.recorder", "sdp_calvin", ("static", "wrist"), 15, 7
    ),
}


def require_installed(simulator: str) -> None:
    if (needs := SIMULATORS[simulator].needs) and not find_spec(needs[0]):
        raise InputError(f"{simulator} needs {needs[0]}. {needs[1]}")


def at_hand(simulator: str | None) -> str | None:
    """CALVIN's simulator cannot be installed by pip alone, so runs on its data do without it."""
    return None if simulator == CALVIN and not find_spec("calvin_env") else simulator

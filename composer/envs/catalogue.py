"""What commands must know of each world before they import it."""

from importlib.util import find_spec
from typing import TYPE_CHECKING, NamedTuple

from composer.errors import InputError

if TYPE_CHECKING:
    from composer.recipe.schema import Evaluation

TABLETOP, OBSTACLE, PUSHT = "composer/Tabletop-v0", "composer/Obstacle-v0", "composer/PushT-v0"
CALVIN, METAWORLD, LIBERO = "composer/Calvin-v0", "composer/MetaWorld-v0", "composer/Libero-v0"
TABLETOP_V1, MAPPED = "composer/Tabletop-v1", "composer/Mapped-v0"
TABLETOPS = (TABLETOP, TABLETOP_V1)
TABLETOP_OPTIONS = ("split", "distractors", "texture", "lighting", "camera", "move_target")


class Simulator(NamedTuple):
    entry_point: str
    options: tuple[str, ...]
    """The `evaluation` settings that concern it, and not every simulator."""
    needs: tuple[str, str] | None = None
    """A module that is not always installed, and how to get it."""
    dispensable: bool = False
    """It takes more than pip to install, so runs on its data do without it."""
    libraries: tuple[str, ...] = ("mujoco",)
    """Those whose versions can move a score."""


class Recordable(NamedTuple):
    """A world with a scripted expert."""

    simulator: str
    recorder: str
    """A module with `record(out, episodes, seed)`."""
    recipe: str
    cameras: tuple[str, ...]
    state: int
    action: int


INSTALL = 'Run: pip install "policy-composer[{}]"'
"""With the package installed, pip adds only the extra."""
SIMULATORS = {
    TABLETOP: Simulator("composer.envs.tabletop.env:TabletopEnv", TABLETOP_OPTIONS),
    TABLETOP_V1: Simulator("composer.envs.tabletop.env:RealisticTabletopEnv", TABLETOP_OPTIONS),
    OBSTACLE: Simulator(
        "composer.envs.obstacle.env:ObstacleEnv", ("split", "offset"), libraries=()
    ),
    PUSHT: Simulator(
        "composer.envs.pusht:PushTEnv",
        ("split",),
        ("gym_pusht", INSTALL.format("pusht")),
        libraries=("gym-pusht", "pymunk"),
    ),
    CALVIN: Simulator(
        "composer.envs.calvin.env:CalvinEnv",
        ("split", "sentences"),
        ("calvin_env", "Install a git clone of mees/calvin_env. " + INSTALL.format("calvin")),
        dispensable=True,
        libraries=("pybullet",),
    ),
    METAWORLD: Simulator(
        "composer.envs.metaworld.env:MetaWorldEnv",
        ("split",),
        ("metaworld", INSTALL.format("metaworld")),
        libraries=("metaworld", "mujoco"),
    ),
    LIBERO: Simulator(
        "composer.envs.libero:LiberoEnv",
        ("split",),
        ("libero", INSTALL.format("libero")),
        dispensable=True,
        libraries=("robosuite", "mujoco"),
    ),
    MAPPED: Simulator("composer.envs.mapped:MappedEnv", (), libraries=()),
}
BUILT_IN = {
    "tabletop": Recordable(
        TABLETOP, "composer.envs.tabletop.recorder", "sdp_calvin", ("static", "wrist"), 15, 7
    ),
    "tabletop-v1": Recordable(
        TABLETOP_V1, "composer.envs.tabletop.recorder", "sdp_calvin", ("static", "wrist"), 15, 7
    ),
    "obstacle": Recordable(OBSTACLE, "composer.envs.obstacle.recorder", "obstacle", ("img",), 2, 1),
    "calvin": Recordable(
        CALVIN, "composer.envs.calvin.recorder", "calvin_scripted", ("static", "wrist"), 15, 7
    ),
    "metaworld": Recordable(
        METAWORLD, "composer.envs.metaworld.recorder", "metaworld", ("static", "wrist"), 4, 4
    ),
}


def require_installed(simulator: str) -> None:
    if (needs := SIMULATORS[simulator].needs) and not find_spec(needs[0]):
        raise InputError(f"{simulator} needs {needs[0]}. {needs[1]}")


def at_hand(simulator: str | None, settings: "Evaluation") -> str | None:
    """Where to roll out a policy for data that came from `simulator`, if anywhere."""
    if settings.env:
        return MAPPED
    if simulator and (entry := SIMULATORS[simulator]).dispensable and entry.needs:
        return simulator if find_spec(entry.needs[0]) else None
    return simulator

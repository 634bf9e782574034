"""Lists the environments, and finds the one that belongs to a dataset or a policy."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import gymnasium
from pydantic import ValidationError

from composer.data.dataset import Dataset, Fields
from composer.data.readers import read_dataset, require_cameras
from composer.data.splits import chosen_episodes, with_held_out
from composer.envs.aloha import Aloha
from composer.envs.base import DrawingEnvironment, Environment, RecordableEnvironment
from composer.envs.calvin.definition import Calvin
from composer.envs.libero import Libero
from composer.envs.mapped import Mapped
from composer.envs.metaworld.definition import MetaWorld, MetaWorld50
from composer.envs.obstacle.definition import Obstacle
from composer.envs.pursuit.definition import Pursuit
from composer.envs.pusht import PushT
from composer.envs.recordings import cached_drawing
from composer.envs.square import Square
from composer.envs.tabletop.definition import RealisticTabletop, Tabletop
from composer.recipe.data import Data
from composer.recipe.evaluation import Evaluation
from composer.recipe.schema import Recipe, Reevaluation
from composer.recipe.section import Conflict
from composer.recipe.sources import Sources, explained
from composer.system.errors import InputError, suggest
from composer.system.plugins import Registry

Settings = TypeVar("Settings", Recipe, Reevaluation)

ENVIRONMENTS = Registry[Environment](
    "composer.environments",
    {
        "tabletop": Tabletop,
        "tabletop-v1": RealisticTabletop,
        "obstacle": Obstacle,
        "pursuit": Pursuit,
        "calvin": Calvin,
        "metaworld": MetaWorld,
        "metaworld50": MetaWorld50,
        "pusht": PushT,
        "square": Square,
        "aloha": Aloha,
        "libero": Libero,
        "mapped": Mapped,
    },
    Environment,
)


def register(kind: type[Environment]) -> Environment:
    """Makes sure that `gymnasium.make` knows the environment."""
    if kind.id not in gymnasium.registry:
        gymnasium.register(kind.id, kind.entry_point)
    return kind()


def environments() -> dict[str, Environment]:
    return {name: register(kind) for name, kind in ENVIRONMENTS.usable().items()}


def recordable() -> dict[str, RecordableEnvironment]:
    return {n: e for n, e in environments().items() if isinstance(e, RecordableEnvironment)}


def environment_of(simulator: str | None, settings: Evaluation) -> Environment | None:
    """The one that `evaluation.env` asks for, or else the one with the id `simulator`."""
    return Mapped() if settings.env else environment_with_id(simulator)


def environment_with_id(simulator: str | None) -> Environment | None:
    return next((e for e in environments().values() if e.id == simulator), None)


def rollout_environment(simulator: str | None, settings: Evaluation) -> Environment | None:
    """As `environment_of`, but None for an optional one that is not installed."""
    found = environment_of(simulator, settings)
    if found and found.is_optional and found.requirement and not found.requirement.is_met:
        return None
    return found


def open_dataset(
    path: str | Path,
    state: Sequence[str] = (),
    action: Sequence[str] = (),
    cameras: Sequence[str] = (),
) -> Dataset:
    """Opens demonstrations in any known format, on disk or by their Hub id.

    `state` and `action` name the stored fields to join into each, if not the format's usual ones.
    With `cameras`, no other camera is read.
    """
    dataset = read_dataset(_with_images(path), Fields(state, action))
    for environment in environments().values():
        if dataset.simulator is None:
            environment.adopt(dataset)
    if not dataset.has_usual_fields:  # A simulator gives the usual state and takes usual actions.
        dataset.simulator, dataset.simulator_options = None, {}
    if cameras:
        require_cameras(dataset, cameras)
        return dataset.with_cameras(cameras)
    return dataset


def _with_images(path: str | Path) -> str | Path:
    """The path itself, or that of a drawn copy if it holds a simulator's data without images."""
    if (file := Path(path).expanduser()).is_file():
        for environment in environments().values():
            if isinstance(environment, DrawingEnvironment) and environment.undrawn(file):
                return cached_drawing(environment, file)
    return path


def open_split(root: str, settings: Data) -> Dataset:
    """Opens a dataset as a recipe's `data` section says, with its held-out episodes marked."""
    dataset = open_dataset(root, settings.state, settings.action, settings.cameras or ())
    return with_held_out(chosen_episodes(dataset, settings.episodes), settings)


def with_options(environment: Environment | None, recipe: Settings, sources: Sources) -> Settings:
    """Checks the `evaluation` section against the environment, and fills in its options."""
    settings, schema = recipe.evaluation, (environment or Environment).options
    own = {key: value for key, value in settings.options.items() if key in schema.model_fields}
    for key in sorted(settings.options.keys() - own.keys()):
        _check_foreign_option(key, settings.options[key], environment, sources)
    try:
        options = schema.model_validate(own).model_dump()
    except ValidationError as error:
        fault: Any = error.errors()[0]
        raise InputError(
            explained(fault | {"loc": ("evaluation", *fault["loc"])}, sources)
        ) from None
    settings = Evaluation(**{n: getattr(settings, n) for n in Evaluation.model_fields}, **options)
    if environment:
        if settings.drop_targets and (recipe.execution.delay or not environment.has_masks):
            raise sources.error(
                "evaluation.drop_targets",
                "it needs a built-in world's masks, and no execution.delay.",
            )
        try:
            environment.check(settings, recipe.data.root)
        except Conflict as conflict:
            raise sources.error(f"evaluation.{conflict.keys[0]}", f"{conflict}.") from None
    return recipe.model_copy(update={"evaluation": settings})


def _check_foreign_option(
    key: str, value: Any, environment: Environment | None, sources: Sources
) -> None:
    """Refuses a misspelt key, or another environment's option that would silently do nothing.

    At its default, such an option passes: a recipe may be extended for another environment.
    """
    known = {n: f for e in environments().values() for n, f in e.options.model_fields.items()}
    dotted = f"evaluation.{key}"
    if key not in known:
        hint = suggest(key, [*Evaluation.model_fields, *known])
        raise InputError(f"{sources.place(dotted)}: unknown key '{dotted}'. {hint}")
    if environment and value != known[key].default:
        raise sources.error(dotted, f"{environment.id} has no such option. Leave it out.")

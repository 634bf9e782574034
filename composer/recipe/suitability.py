"""Checks that a recipe suits its data, and the simulator that goes with the data."""

import numpy as np

from composer.envs.calvin.chains import CHAINS
from composer.envs.calvin.sentences import sentences_for
from composer.envs.catalogue import (
    CALVIN,
    OBSTACLE,
    PUSHT,
    SIMULATORS,
    TABLETOPS,
    require_installed,
)
from composer.errors import InputError, suggest
from composer.recipe.schema import Evaluation, Recipe, Reevaluation
from composer.recipe.sources import Sources


def check_fit(recipe: Recipe, sources: Sources, cameras: list[str], **widths: int) -> None:
    if not cameras:
        raise sources.error("data.root", "the dataset has no camera, and a policy needs one.")
    for camera in recipe.data.cameras or []:
        if camera not in cameras:
            raise sources.error(
                "data.cameras", f"the data has no camera '{camera}'. {suggest(camera, cameras)}"
            )
    for skill in recipe.router.skills if isinstance(recipe.router.skills, list) else []:
        for name, column in (("action", max(skill.columns)), ("state", skill.state_column or 0)):
            if column >= widths[name]:
                raise sources.error(
                    "router.skills",
                    f"'{skill.name}' uses column {column}, but the {name} has {widths[name]} "
                    "columns, counted from 0. Describe this robot's own skills.",
                )
    relative, points = recipe.actions.relative_to, recipe.augmentation.points
    if relative and len(relative) != widths["action"]:
        raise sources.error(
            "actions.relative_to",
            f"it has {len(relative)} entries, and the action has {widths['action']} columns. "
            "Give each a column of the state, or null to leave it absolute.",
        )
    for key, name, columns in (
        ("actions.relative_to", "state", relative or []),
        ("augmentation.points.state", "state", points.state if points else []),
        ("augmentation.points.action", "action", points.action if points else []),
    ):
        if beyond := [c for c in columns if c is not None and c >= widths[name]]:
            raise sources.error(
                key,
                f"there is no column {beyond[0]}: the {name} has {widths[name]}, counted from 0.",
            )
    used = recipe.data.cameras or cameras
    if recipe.augmentation.shift and recipe.slot_cameras(used) == used:
        raise sources.error(
            "augmentation.shift",
            "it moves only cameras that reach the router whole, and every camera here "
            "goes through slots. Set it to 0, or use selector.kind=global.",
        )


def check_mirror(recipe: Recipe, sources: Sources, images: dict[str, np.ndarray]) -> None:
    if "diagonal" in (recipe.augmentation.mirror or ""):
        for camera, image in images.items():
            if image.shape[0] != image.shape[1]:
                raise sources.error(
                    "augmentation.mirror", f"a diagonal needs square images, unlike '{camera}'."
                )


def check_rollouts(recipe: Recipe, sources: Sources, simulator: str | None) -> None:
    """So that no policy is trained only to find that it cannot be rolled out."""
    require_options(simulator, recipe, sources)
    chooses = recipe.checkpoint.best_of > 1
    if simulator is None and chooses:
        raise sources.error(
            "checkpoint.best_of", "this data has no simulator to choose by. Set it to 1."
        )
    if simulator and (chooses or recipe.evaluation.episodes):
        try:
            require_installed(simulator)
        except InputError as error:
            raise InputError(
                f"{error}\nOr train without rollouts: evaluation.episodes=0 checkpoint.best_of=1"
            ) from None


def require_options(simulator: str | None, recipe: Recipe | Reevaluation, sources: Sources) -> None:
    """Refuses a setting that belongs to another simulator, and would silently do nothing."""
    if simulator is None:
        return
    settings = recipe.evaluation
    for owner in SIMULATORS.values():
        for option in sorted({*owner.options} - {*SIMULATORS[simulator].options}):
            if getattr(settings, option) != Evaluation.model_fields[option].default:
                raise sources.error(
                    f"evaluation.{option}", f"{simulator} has no such option. Leave it out."
                )
    has_masks = simulator in (*TABLETOPS, OBSTACLE, PUSHT)
    if settings.drop_targets and (recipe.execution.delay or not has_masks):
        raise sources.error(
            "evaluation.drop_targets", "it needs a built-in world's masks, and no execution.delay."
        )
    if simulator == CALVIN:
        if settings.episodes > CHAINS and settings.split == "exam":
            raise sources.error(
                "evaluation.episodes", f"CALVIN has {CHAINS} chains. Ask for no more."
            )
        sentences_for(settings.split, settings.sentences, recipe.data.root)

"""Checks that a recipe suits its data."""

from collections.abc import Iterator

import numpy as np

from composer.data.dataset import Dataset
from composer.recipe.data import Data
from composer.recipe.effects import Rule
from composer.recipe.schema import Recipe
from composer.recipe.sources import Sources
from composer.system.errors import suggest


def check_fit(recipe: Recipe, sources: Sources, cameras: list[str], **widths: int) -> None:
    """Refuses settings that name a camera or a column which the data does not have."""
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


def check_mirror(recipe: Recipe, sources: Sources, images: dict[str, np.ndarray]) -> None:
    """Refuses a mirror that would change the shape of an image."""
    if "diagonal" in (recipe.augmentation.mirror or ""):
        for camera, image in images.items():
            if image.shape[0] != image.shape[1]:
                raise sources.error(
                    "augmentation.mirror", f"a diagonal needs square images, unlike '{camera}'."
                )


def data_rules(settings: Data, dataset: Dataset) -> Iterator[Rule]:
    """The settings that this dataset leaves without effect. Those of `data.mix` may differ."""
    if settings.mix:
        return
    lacks_play = settings.play and not dataset.unannotated()
    for applies, key, reason in (
        (lacks_play, "data.play", "the data has no unannotated frames"),
        (dataset.has_own_split, "data.held_out", "the data has a validation split of its own"),
    ):
        yield Rule(applies, key, "", reason, "Leave it out")

"""From a recipe to the episodes that it trains on."""

import numpy as np

from composer.data import open_dataset
from composer.data.calvin import CAMERA_SIDES
from composer.data.dataset import Dataset
from composer.envs.catalogue import BUILT_IN, CALVIN, at_hand, require_installed
from composer.envs.recordings import cached_recording
from composer.errors import InputError, suggest
from composer.recipe.loader import Sources
from composer.recipe.schema import Recipe
from composer.recipe.trained import require_options


def open_named_data(recipe: Recipe, sources: Sources) -> Dataset | None:
    """The dataset at `data.root`, if there is one. Checks that the recipe fits the data."""
    if recipe.data.root is None:
        world = BUILT_IN[recipe.data.record]
        _check_fit(recipe, sources, list(world.cameras), action=world.action, state=world.state)
        require_installed(world.simulator)
        _check_rollouts(recipe, sources, world.simulator)
        return None
    try:
        dataset = open_dataset(recipe.data.root)
        dataset.held_out()
        frame = dataset[0][0]
    except InputError as error:
        raise sources.error("data.root", error) from None
    _check_fit(
        recipe,
        sources,
        list(frame["images"]),
        action=len(frame["action"]),
        state=len(frame["state"]),
    )
    _check_mirror(recipe, sources, frame["images"])
    sides = {camera: len(image) for camera, image in frame["images"].items()}
    if dataset.simulator == CALVIN and sides != CAMERA_SIDES:
        dataset.simulator = None  # Another robot's data, in CALVIN's layout.
    _check_rollouts(recipe, sources, at_hand(dataset.simulator))
    return dataset


def announcement(recipe: Recipe, named: Dataset | None) -> str:
    if named is None:
        return (
            f"No data.root was given, so this run uses scripted {recipe.data.record} episodes. "
            "Its success rate is no CALVIN score, and compares with no published one."
        )
    return f"Data: {named.description}, from {named.root}"


def training_data(recipe: Recipe, named: Dataset | None) -> Dataset:
    """The named dataset or else a recording, cut to `data.fraction`."""
    if (dataset := named) is None:
        assert recipe.data.demonstrations is not None
        dataset = open_dataset(cached_recording(recipe.data.record, recipe.data.demonstrations))
    count = max(1, round(recipe.data.fraction * len(dataset)))
    kept = np.random.default_rng(0).permutation(len(dataset))[:count]
    dataset.spans = [dataset.spans[index] for index in sorted(kept)]
    return dataset


def _check_fit(recipe: Recipe, sources: Sources, cameras: list[str], **widths: int) -> None:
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
    has_whole_view = recipe.selector.kind == "global" or len(recipe.data.cameras or cameras) > 1
    for key in ("shift", "light"):
        if getattr(recipe.augmentation, key) and not has_whole_view:
            raise sources.error(
                f"augmentation.{key}",
                "it varies only cameras that reach the router whole, and the one camera here "
                "goes through slots. Set it to 0, or use selector.kind=global.",
            )


def _check_mirror(recipe: Recipe, sources: Sources, images: dict[str, np.ndarray]) -> None:
    if "diagonal" in (recipe.augmentation.mirror or ""):
        for camera, image in images.items():
            if image.shape[0] != image.shape[1]:
                raise sources.error(
                    "augmentation.mirror", f"a diagonal needs square images, unlike '{camera}'."
                )


def _check_rollouts(recipe: Recipe, sources: Sources, simulator: str | None) -> None:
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

"""Loads a recipe, opens its data, and checks that the two and the environment suit each other.

None of this needs torch, so bad input is refused at once.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from composer.data.dataset import Dataset
from composer.data.readers import UnknownCamera
from composer.data.splits import training_part
from composer.data.suitability import check_fit, check_mirror, data_rules
from composer.envs.base import Environment
from composer.envs.catalogue import (
    environment_of,
    open_split,
    recordable,
    rollout_environment,
    with_options,
)
from composer.envs.recordings import cached_recording
from composer.policy.config import read_stored
from composer.recipe.data import Data
from composer.recipe.effects import require_effect, rollout_rule
from composer.recipe.from_data import DataSize, account
from composer.recipe.loader import init_setting, load_recipe
from composer.recipe.schema import Recipe
from composer.recipe.sources import Sources
from composer.system.errors import InputError, suggest
from composer.training.curves import require_wandb
from composer.training.init_checks import (
    require_same_model,
    require_same_robot,
    stored_settings,
    stored_world,
)
from composer.training.rewards.recorded import RecordedTries
from composer.training.robot_file import read_arms


@dataclass(frozen=True)
class Setup:
    recipe: Recipe
    sources: Sources
    named_data: Dataset | None
    """The dataset at `data.root`. Without one, demonstrations are recorded."""
    environment: Environment | None
    """Where the policy will be rolled out, if anywhere."""
    notes: Sequence[str] = ()
    """How the data departs from its format or is converted, and which settings have no effect."""
    cameras: Sequence[str] = ()
    """The cameras that the policy will see."""
    tries: RecordedTries | None = None
    """What `named_data` holds, if the recipe only improves a policy."""

    @property
    def announcement(self) -> str:
        if self.recipe.only_improves and self.named_data is None:
            source = f"Improving {self.recipe.init} by playing episodes."
        elif (data := self.named_data) is None:
            source = (
                f"No data.root was given, so this run uses scripted {self.recipe.data.record} "
                "episodes. Its success rate is no CALVIN score, and compares with no published one."
            )
        else:
            source = f"Data: {data.description}, from {data.root}"
        return "\n".join([source, *(f"Note: {note}" for note in self.notes)])

    def dataset(self) -> Dataset:
        """The named dataset, or else a recording, which is made now unless it is in the cache."""
        if self.named_data is not None:
            return self.named_data
        data = self.recipe.data
        assert data.demonstrations is not None
        root = cached_recording(recordable()[data.record], data.demonstrations, data.cameras)
        recording = open_split(str(root), data)
        require_same_robot(self.recipe, recording, self.sources)
        return recording


def set_up(name: str | Path, overrides: Sequence[str] = ()) -> Setup:
    stored = stored_settings(init_setting(name, overrides))
    recipe, sources = load_recipe(name, overrides, stored=stored)
    require_same_model(stored, recipe, sources)
    require_wandb(recipe)
    if recipe.only_improves:
        return _to_improve(*load_recipe(name, overrides, stored=[*stored, *stored_world(recipe)]))
    if (source := recordable().get(recipe.data.record)) is None:
        hint = suggest(recipe.data.record, recordable())
        raise sources.error("data.record", f"'{recipe.data.record}' cannot be recorded. {hint}")
    notes: Sequence[str]
    if recipe.data.root is None:
        check_fit(recipe, sources, list(source.cameras), action=source.action, state=source.state)
        source.require_installed()
        dataset, notes = None, account(sources.settings, None)
    else:
        dataset = _open_named(recipe.data.root, recipe, sources)
        part = _checked_training_data(dataset, recipe.data, sources)
        size = DataSize(sum(map(len, part.stretches())), part.fps)
        recipe, sources = load_recipe(name, overrides, size, stored)
        notes = [*part.notes, *account(sources.settings, size)]
    available = source.cameras if dataset is None else dataset.example()["images"]
    cameras = recipe.data.cameras or list(available)
    if recipe.data.robot and recipe.finds_skills:
        try:
            read_arms(recipe.data.robot)
        except InputError as error:
            raise sources.error("data.robot", error) from None
    simulator = source.id if dataset is None else dataset.simulator
    environment = rollout_environment(simulator, recipe.evaluation)
    rules = [rollout_rule(recipe.evaluation, environment is not None)]
    rules += [] if dataset is None else data_rules(recipe.data, dataset)
    notes = [*notes, *require_effect(recipe, sources, cameras, rules)]
    recipe = with_options(environment_of(simulator, recipe.evaluation), recipe, sources)
    _check_rollouts(recipe, sources, environment)
    return Setup(recipe, sources, dataset, environment, notes, cameras)


def _to_improve(recipe: Recipe, sources: Sources) -> Setup:
    """Its world is the policy's own, and any `data.root` holds the policy's recorded tries."""
    assert recipe.init and recipe.reward_stage
    spec, dataset, tries = read_stored(recipe.init).spec, None, None
    if recipe.data.root:
        dataset = _open_named(recipe.data.root, recipe, sources)
        try:
            tries = RecordedTries(dataset, recipe.reward_stage[1])
        except InputError as error:
            raise sources.error("data.root", error) from None
    environment, cameras = rollout_environment(spec.simulator, recipe.evaluation), [*spec.cameras]
    rule = rollout_rule(recipe.evaluation, environment is not None)
    notes = require_effect(recipe, sources, cameras, [rule])
    recipe = with_options(environment_of(spec.simulator, recipe.evaluation), recipe, sources)
    if environment is None and tries:
        notes.append("there is no simulator, so nothing checks that the new policy is better.")
    else:
        _check_rollouts(recipe, sources, environment)
    return Setup(recipe, sources, dataset, environment, notes, cameras, tries)


def training_data(settings: Data, dataset: Dataset) -> Dataset:
    """The episodes to train on, with those of `data.mix`."""
    mixed_in = [open_split(other.root, settings.of_mixed(other)) for other in settings.mix]
    return training_part(settings, dataset, mixed_in)


def _open_named(root: str, recipe: Recipe, sources: Sources) -> Dataset:
    try:
        dataset = open_split(root, recipe.data)
        frame = dataset.example()
    except UnknownCamera as error:
        raise sources.error("data.cameras", error) from None
    except InputError as error:
        raise sources.error("data.root", error) from None
    widths = {"action": len(frame["action"]), "state": len(frame["state"])}
    check_fit(recipe, sources, list(frame["images"]), **widths)
    check_mirror(recipe, sources, frame["images"])
    require_same_robot(recipe, dataset, sources)
    return dataset


def _checked_training_data(dataset: Dataset, settings: Data, sources: Sources) -> Dataset:
    try:
        return training_data(settings, dataset)
    except InputError as error:
        raise sources.error("data.mix" if settings.mix else "data.root", error) from None


def _check_rollouts(recipe: Recipe, sources: Sources, environment: Environment | None) -> None:
    """Refuses rollouts that could not run, before any time is spent on training."""
    if recipe.reward_stage and environment is None:
        raise sources.error(
            f"stages.{recipe.reward_stage[0]}",
            "there is no simulator to play episodes in. Install it, name one in evaluation.env, "
            "or give the recipe `improve` the policy's recorded tries in data.root.",
        )
    if recipe.reward_stage and environment:
        environment.require_installed()
    chooses = recipe.checkpoint.best_of > 1
    if environment is None and chooses:
        raise sources.error(
            "checkpoint.best_of", "this data has no simulator to choose by. Set it to 1."
        )
    if environment and (chooses or recipe.evaluation.episodes):
        try:
            environment.require_installed()
        except InputError as error:
            raise InputError(
                f"{error}\nOr train without rollouts: evaluation.episodes=0 checkpoint.best_of=1"
            ) from None

"""The interface of an environment: its options, its checks, its recorder and its protocol.

An `Environment` is cheap to import and holds no state. The simulator itself is a `gymnasium.Env`,
which is imported only when it is made.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol

import gymnasium

from composer.data.dataset import Dataset, Unreadable
from composer.data.hdf5_writer import Demonstration
from composer.recipe.evaluation import Evaluation
from composer.recipe.section import Section
from composer.system.errors import InputError
from composer.system.processes import MOST_WORKERS, cores

Outcome = dict[str, Any]
"""One episode's entry in `results.json`: its `task`, `kind`, `success`, `measures` and more."""
Evaluated = tuple[Path, dict[str, Any]]
"""A folder, and the results in it."""

EPISODES_PER_WORKER = 25
"""A process takes as long to start as about this many episodes take to play."""


class Requirement(NamedTuple):
    """A module that is not always installed, and how to get it."""

    module: str
    remedy: str

    @property
    def is_met(self) -> bool:
        return find_spec(self.module) is not None

    def require(self) -> None:
        if not self.is_met:
            raise InputError(f"This environment needs {self.module}. {self.remedy}")


class PolicySpec(Protocol):
    """What an environment may know of the policy that is rolled out in it."""

    @property
    def cameras(self) -> Mapping[str, tuple[int, int]]: ...

    @property
    def action(self) -> int: ...

    @property
    def simulator_options(self) -> Mapping[str, Any]: ...

    def checked(self, observation: Mapping[str, Any]) -> dict[str, Any]: ...


class Environment:
    id: ClassVar[str]
    """For `gymnasium.make`."""
    entry_point: ClassVar[str]
    """The `gymnasium.Env`, as `module:Class`. It takes `split` and the options."""
    description: ClassVar[str]
    """How results name the data that was recorded here."""
    options: ClassVar[type[Section]] = Section
    """Its own keys in a recipe's `evaluation` section."""
    requirement: ClassVar[Requirement | None] = None
    is_optional: ClassVar[bool] = False
    """Whether a run on its data goes on without rollouts if the requirement is not met."""
    libraries: ClassVar[tuple[str, ...]] = ()
    """The distributions whose versions can move a score."""
    has_masks: ClassVar[bool] = False
    """Whether `segmentation()` covers every task's objects, as `evaluation.drop_targets` needs."""
    renders_slowly: ClassVar[bool] = False
    """If so, evaluation renders only what the policy uses, and leaves out pages and skill tests."""
    at_once: ClassVar[int] = 1
    """How many copies of it a process plays side by side, when a policy learns from rewards."""
    fps: ClassVar[float | None] = None
    """Its steps in a simulated second, if it has a clock."""
    state_names: ClassVar[tuple[str, ...]] = ()
    action_names: ClassVar[tuple[str, ...]] = ()
    """One for each column of its state, and of its action."""

    def adopt(self, dataset: Dataset) -> None:
        """If the data came from here, sets its `simulator` and adds what else is known of it."""
        if dataset.origin.get("environment") == self.id:
            dataset.simulator, dataset.description = self.id, self.description
            self.label(dataset)

    def label(self, dataset: Dataset) -> None:
        """Gives data from here its frame rate, and its column names unless it has other columns."""
        if self.fps:
            dataset.fps = self.fps / dataset.action_repeat
        with suppress(Unreadable):  # It is named when the frames are checked.
            frame = dataset.example()
            if len(frame["state"]) == len(self.state_names):
                dataset.state_names = self.state_names
            if len(frame["action"]) == len(self.action_names):
                dataset.action_names = self.action_names

    def check(self, settings: Evaluation, data_root: str | None) -> None:
        """Raises a `Conflict` for settings that are valid one by one, but cannot be run."""

    def check_policy(self, policy: PolicySpec, settings: Evaluation) -> None:
        """Raises before training if the policy could not be rolled out afterwards."""

    def make(
        self, policy: PolicySpec, settings: Evaluation, data_root: str | None = None
    ) -> gymnasium.Env:
        options = self.options.model_validate(settings.options).model_dump()
        # Gymnasium's checker would warn about each image that is repeated instead of rendered.
        options |= {"split": settings.split, "disable_env_checker": self.renders_slowly}
        return gymnasium.make(self.id, **policy.simulator_options, **options)

    def workers(self, settings: Evaluation) -> int:
        """How many new processes share the episodes. With 0, this process plays them."""
        usual = min(cores(), MOST_WORKERS, settings.episodes // EPISODES_PER_WORKER)
        return count if (count := settings.workers or usual) > 1 else 0

    def conditions(self, settings: Evaluation, data_root: str | None) -> dict[str, Any]:
        """Whatever else a score depends on. It is added to the results."""
        if "mujoco" in self.libraries:
            return {"simulator": self.id, "renderer": os.environ.get("MUJOCO_GL", "default")}
        return {"simulator": self.id}

    def attempts(self, outcome: Outcome) -> list[Outcome]:
        """The `kind` and `success` of each task that an episode tried."""
        return [outcome]

    def score(self, outcomes: Sequence[Outcome]) -> dict[str, Any]:
        """The figures that its protocol reports beside the success rate."""
        return {}

    def remarks(self, results: Mapping[str, Any]) -> list[str]:
        """Lines about those figures, for the console."""
        return []

    def draw_paths(self, columns: Mapping[str, Mapping[str, Evaluated]], path: Path) -> None:
        """May write a picture of all episodes. `columns` are by policy, then by test."""

    def openpi_mirrors(self, policy: PolicySpec) -> bool:
        """Whether openpi's client for this simulator sends the mirror image of the policy's."""
        return False

    def require_installed(self) -> None:
        if self.requirement:
            self.requirement.require()

    def try_out(self, policy: PolicySpec, settings: Evaluation) -> None:
        """Makes the simulator and takes one step in it, so that a fault shows at once."""
        with self.make(policy, settings) as env:
            env.reset(seed=0)
            env.step(env.action_space.sample())


class RecordableEnvironment(Environment, ABC):
    """An environment with a scripted expert, for `composer.record` and `data.record`."""

    recipe: ClassVar[str]
    """The shipped recipe that suits its recordings."""
    cameras: ClassVar[tuple[str, ...]]
    state: ClassVar[int]
    action: ClassVar[int]
    """The numbers of columns, so that a recipe can be checked before anything is recorded."""
    recording_options: ClassVar[type[Section]] = Section
    """Its own flags for `composer.record`. Each field's description is its help."""

    @abstractmethod
    def record(
        self, out: Path, episodes: int, seed: int, cameras: Sequence[str], **options: Any
    ) -> None:
        """Writes a dataset with at least these cameras, whose `origin` names this environment."""


class DrawingEnvironment(Environment, ABC):
    """An environment that can add images to demonstrations that were stored without them."""

    drawing_version: ClassVar[int] = 1
    """Raise it when the same file would get other frames, so that no cache keeps the old ones."""

    @abstractmethod
    def undrawn(self, path: Path) -> int:
        """How many such demonstrations the file holds. Any other file has 0."""

    @abstractmethod
    def draw(self, path: Path, episode: int) -> Demonstration:
        """One of them with its images. The frames hold nothing that a robot could not sense."""

"""CALVIN's options and recorder, and the scoring of its long-horizon protocol."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import mean, stdev
from typing import Annotated, Any

import gymnasium
from pydantic import AfterValidator, Field

from composer.data.calvin import CalvinDataset
from composer.data.dataset import Dataset, Unreadable
from composer.envs.base import Outcome, PolicySpec, RecordableEnvironment
from composer.envs.calvin import CAMERA_SIDES, REQUIREMENT
from composer.envs.calvin.chains import CHAINS, LENGTH
from composer.envs.calvin.sentences import Sentences, sentences_for
from composer.envs.conventions import CALVIN_STATE, RELATIVE_ACTION
from composer.recipe.data import absolute
from composer.recipe.evaluation import Evaluation
from composer.recipe.section import Conflict, Section
from composer.system.processes import MOST_WORKERS, cores


class CalvinOptions(Section):
    sentences: Annotated[str, Field(min_length=1), AfterValidator(absolute)] | None = None
    """This file gives each task's sentence. With null, the dataset's are used, or else our own."""


class CalvinRecording(Section):
    scenes: str = Field(
        "D",
        min_length=1,
        pattern="^A?B?C?D?$",
        description="letters from A to D in order, such as ABC",
    )
    hold: int = Field(4, ge=1, le=6, description="the action repeat: 1 to 6 steps for each frame")


class Calvin(RecordableEnvironment):
    id = "composer/Calvin-v0"
    entry_point = "composer.envs.calvin.env:CalvinEnv"
    description = "scripted runs in CALVIN's simulator (not comparable with published scores)"
    options, recording_options = CalvinOptions, CalvinRecording
    requirement, is_optional = REQUIREMENT, True
    libraries = ("pybullet",)
    renders_slowly = True
    recipe, cameras, state, action = "calvin_scripted", ("static", "wrist"), 15, 7
    fps, state_names, action_names = 30, CALVIN_STATE, RELATIVE_ACTION

    def adopt(self, dataset: Dataset) -> None:
        """Recognises CALVIN's own data by its cameras' sizes, since others use its layout too."""
        super().adopt(dataset)
        if isinstance(dataset, CalvinDataset) and not dataset.origin:
            with suppress(Unreadable):  # It is named when the frames are checked.
                images = dataset.example()["images"]
                if {camera: len(image) for camera, image in images.items()} == CAMERA_SIDES:
                    dataset.simulator = self.id
                    self.label(dataset)

    def check(self, settings: Evaluation, data_root: str | None) -> None:
        if settings.episodes > CHAINS and _is_official(settings):
            raise Conflict(f"CALVIN has {CHAINS} chains. Ask for no more", "episodes")
        _sentences(settings, data_root)

    def make(
        self, policy: PolicySpec, settings: Evaluation, data_root: str | None = None
    ) -> gymnasium.Env:
        sentences = _sentences(settings, data_root).by_task
        return gymnasium.make(self.id, split=settings.split, sentences=sentences)

    def workers(self, settings: Evaluation) -> int:
        """Always new processes, since each can hold only one simulator."""
        return settings.workers or min(cores(), MOST_WORKERS)

    def conditions(self, settings: Evaluation, data_root: str | None) -> dict[str, Any]:
        from composer.envs.calvin.likeness import rendering_warnings
        from composer.envs.calvin.simulator import RENDERER, commit

        sentences = _sentences(settings, data_root)
        return {
            "simulator": self.id,
            "simulator_commit": commit(),
            "renderer": RENDERER,
            "official_chains": _is_official(settings),
            "sentences": sentences.source,
            "sentences_by_task": sentences.by_task,
            "warnings": rendering_warnings(data_root),
        }

    def attempts(self, outcome: Outcome) -> list[Outcome]:
        """A chain ends at its first failure, so a task counts only if it was reached."""
        length = outcome["measures"]["length"]
        reached = outcome["task"].split()[: length + 1]
        return [{"kind": task, "success": index < length} for index, task in enumerate(reached)]

    def score(self, outcomes: Sequence[Outcome]) -> dict[str, Any]:
        lengths = [outcome["measures"]["length"] for outcome in outcomes]
        average = mean(lengths)
        error = 1.96 * stdev(lengths) / len(lengths) ** 0.5 if len(lengths) > 1 else LENGTH
        return {
            "average_length": average,
            "length_interval": [max(0, average - error), min(LENGTH, average + error)],
            "rates": [mean(length > done for length in lengths) for done in range(LENGTH)],
        }

    def remarks(self, results: Mapping[str, Any]) -> list[str]:
        rates = ", ".join(f"{rate:.1%}" for rate in results["rates"])
        chains = "Official" if results["official_chains"] else "Drawn"
        return [
            f"Chains with 1 to 5 tasks done: {rates}",
            f"{chains} chains. Sentences: {results['sentences']}",
        ]

    def record(
        self, out: Path, episodes: int, seed: int, cameras: Sequence[str], **options: Any
    ) -> None:
        from composer.envs.calvin.recorder import record

        chosen = CalvinRecording(**options)
        record(self.id, out, episodes, seed, chosen.scenes, chosen.hold)


def _is_official(settings: Evaluation) -> bool:
    """Whether these are the protocol's 1,000 chains. Other seeds and splits draw their own."""
    return settings.split == "exam" and settings.seed == 0


def _sentences(settings: Evaluation, data_root: str | None) -> Sentences:
    return sentences_for(settings.split, settings.options.get("sentences"), data_root)

"""Meta-World's requirements, columns, recorder and score."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import mean
from typing import Any, ClassVar

from composer.data.dataset import Dataset
from composer.envs.base import Outcome, RecordableEnvironment
from composer.envs.metaworld import REQUIREMENT
from composer.envs.metaworld.tasks import mt10, mt50, tiers


class MetaWorld(RecordableEnvironment):
    id = "composer/MetaWorld-v0"
    entry_point = "composer.envs.metaworld.env:MetaWorldEnv"
    description = "Meta-World's scripted experts (not its published benchmark)"
    requirement, libraries = REQUIREMENT, ("metaworld", "mujoco")
    recipe, state, action = "metaworld", 4, 4
    cameras: ClassVar[tuple[str, ...]] = ("static", "wrist")
    fps, state_names = 80, ("x", "y", "z", "gripper_opening")
    action_names = ("delta_x", "delta_y", "delta_z", "gripper")
    has_masks = True
    tasks = staticmethod(mt10)
    action_repeat: ClassVar[int] = 1
    """Of its recordings."""

    def adopt(self, dataset: Dataset) -> None:
        super().adopt(dataset)
        if dataset.simulator == self.id:
            dataset.action_limit = 1.0

    def record(
        self, out: Path, episodes: int, seed: int, cameras: Sequence[str], **options: Any
    ) -> None:
        from composer.envs.metaworld.recorder import record

        record(self.id, list(self.tasks()), out, episodes, seed, self.action_repeat)


class MetaWorld50(MetaWorld):
    id = "composer/MetaWorld50-v0"
    entry_point = "composer.envs.metaworld.env:MetaWorld50Env"
    description = "Meta-World's scripted experts in the MT50 tasks"
    recipe, cameras = "metaworld50", ("static",)
    renders_slowly = True
    tasks, action_repeat = staticmethod(mt50), 4

    def score(self, outcomes: Sequence[Outcome]) -> dict[str, Any]:
        """LeRobot's score is the mean of four tiers. It needs an episode of every task."""
        if {outcome["task"] for outcome in outcomes} != mt50().keys():
            return {}
        wins = {
            tier: [outcome["success"] for outcome in outcomes if outcome["task"] in tasks]
            for tier, tasks in tiers().items()
        }
        rates = {tier: mean(map(float, each)) for tier, each in wins.items()}
        variance = sum(rate * (1 - rate) / len(wins[tier]) for tier, rate in rates.items())
        score, error = mean(rates.values()), 1.96 * variance**0.5 / len(rates)
        interval = [max(0, score - error), min(1, score + error)]
        return {"tiers": rates, "tier_mean": score, "tier_interval": interval}

    def remarks(self, results: Mapping[str, Any]) -> list[str]:
        if "tiers" not in results:
            return []
        rates = ", ".join(f"{tier} {rate:.1%}" for tier, rate in results["tiers"].items())
        return [f"Mean of the four tiers: {results['tier_mean']:.1%} ({rates})"]

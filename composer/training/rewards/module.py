"""The stage as Lightning sees it: rounds of new tries, with training steps between them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from torch import Tensor

from composer.policy.model import Policy
from composer.recipe.stages import Augmentation, Stage
from composer.system.errors import InputError
from composer.training.optimizers import warm_cosine
from composer.training.rewards.experience import Experience
from composer.training.rewards.tries import Try
from composer.training.stage import StageModule

Source = Callable[[range, float], list[Try]]
"""Gives the tries with these numbers, under this exploration."""

LAST_EXPLORATION = 1 / 3
"""The share of the exploration that is left in the last round."""
LEAST_ROUND = 20
"""The fewest episodes in a round, since its decisions are judged against each other."""
PATIENCE = 200
"""After this many episodes without any reward, there is nothing to learn from."""


class RewardModule(StageModule):
    """Its loader gives only the steps' numbers, since a batch depends on the rounds before it."""

    def __init__(
        self, policy: Policy, stage: Stage, seed: list[int], is_continued: bool, source: Source
    ) -> None:
        super().__init__(policy, stage, Augmentation(), seed, is_continued)
        self.source, self.experience = source, Experience(stage)
        self.rounds = min(stage.rounds, max(stage.episodes // LEAST_ROUND, 1), stage.steps)
        self.latest = {"round": 0, "episodes": 0, "environment_steps": 0, "rewarded": 0}

    def on_train_batch_start(self, *_: Any) -> None:  # type: ignore[override]
        if (
            done := int(self.latest["round"])
        ) <= self.global_step * self.rounds // self.stage.steps:
            self._play_round(done)

    def training_step(self, batch: Any) -> Tensor:
        rng = np.random.default_rng([*self.seed, self.global_step])
        drawn = self.experience.batch(self.stage.batch_size, rng)
        return super().training_step(self.transfer_batch_to_device(drawn, self.device, 0))

    def pace(self, step: int) -> float:
        """It falls to 0 in each round, since a policy in mid-training is too shaky to play well."""
        if not self.is_continued:
            return super().pace(step)
        steps = self.stage.steps / self.rounds
        done = step * self.rounds % self.stage.steps / self.rounds
        return warm_cosine(done, steps, self.stage.optimizer.warmup)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        if self.global_step < self.stage.steps:
            checkpoint["rewards"] = [self.latest, self.experience.state()]

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        self.latest, remembered = checkpoint["rewards"]
        vars(self.experience).update(remembered)

    def _play_round(self, done: int) -> None:
        stage, before, critic = self.stage, self.latest, self.policy.critic
        numbers = range(*(stage.episodes * n // self.rounds for n in (done, done + 1)))
        left = np.interp(done, [0, max(self.rounds - 1, 1)], [1, LAST_EXPLORATION])
        tries = self.source(numbers, float(left * stage.exploration))
        earned = [one.decisions["reward"] for one in tries]
        taught = (
            r.any() or t.decisions["is_corrected"].any() for r, t in zip(earned, tries, strict=True)
        )
        self.latest = {
            "round": done + 1,
            "episodes": numbers.stop,
            "environment_steps": before["environment_steps"] + sum(one.steps for one in tries),
            "rewarded": before["rewarded"] + sum(map(bool, taught)),
            "success": float(np.mean([one.success for one in tries])),
            "reward": float(np.mean([rewards.sum() for rewards in earned])),
        }
        if not self.latest["rewarded"] and numbers.stop >= min(PATIENCE, stage.episodes):
            raise InputError(
                f"none of {numbers.stop} episodes earned a reward, so there is nothing to learn "
                "from. Check how success is reported, or start from a policy that can succeed"
            )
        self.experience.add(tries)
        assert critic is not None
        if not critic.scale:
            critic.scale.copy_(self.experience.rows["returns"].abs().max())
        egocentric = getattr(self.policy.vision, "egocentric", None)
        if egocentric and not egocentric.place.any():
            seen = self.experience.rows["observation"]
            state = self.policy.state_normalizer.normalize(seen["state"].to(self.device))
            egocentric.fit(seen["slots"], state.cpu())

"""Runs the stage that learns from rewards, and chooses the policy that it hands back."""

from contextlib import ExitStack
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import torch

from composer.envs.base import Environment
from composer.evaluation.statistics import success_rate
from composer.policy.model import Policy
from composer.recipe.schema import Reevaluation
from composer.runtime.agent import Agent
from composer.system.console import console
from composer.system.errors import InputError
from composer.system.folders import UNFINISHED
from composer.training.best_checkpoint import FIRST_SEED, choice_among
from composer.training.checkpoints import candidates, load_trained_parts, read_checkpoint
from composer.training.fitting import Fitter, History, last_good, stage_seed
from composer.training.rewards.module import RewardModule, Source
from composer.training.rewards.players import Players, agent_for, players
from composer.training.rewards.recorded import RecordedTries
from composer.training.rewards.tries import Try, replay
from perception.text import TextEncoder

PLAYED_SEEDS, SEEDS_APART = 2**54, 2**21
"""Played episodes have seeds from the first on, and each `seed` of a recipe gets its own."""


class Learned(NamedTuple):
    policy: Policy
    histories: dict[str, History]
    """By the stage's name, unless it was skipped."""
    choice: dict[str, Any] | None
    """What was tried on validation starts, if anything was. Step 0 is the policy as it came."""


@dataclass
class RewardLearning:
    fitter: Fitter
    text: TextEncoder
    checkpoint: Path
    environment: Environment | None
    recorded: RecordedTries | None = None
    """These stand in for played episodes."""

    def improved(self, given: Policy) -> Learned:
        recipe = self.fitter.recipe
        assert recipe.reward_stage
        name, stage = recipe.reward_stage
        if not (stage.steps and stage.episodes):
            console.print(f"Stage {name} is skipped: it has no steps or no episodes.")
            return Learned(given, {}, None)
        policy, kept = (
            _with_critic(given, stage.reward, recipe.seed),
            candidates(self.checkpoint, stage.steps, recipe.checkpoint),
        )
        agent = agent_for(policy, self.text, self.fitter.device.type)
        try:
            with ExitStack() as stack:
                team = None
                if self.environment:
                    folder = self.checkpoint.with_name(f"players{UNFINISHED}")
                    settings = Reevaluation.of(recipe, episodes=stage.episodes)
                    team = stack.enter_context(players(agent, self.environment, settings, folder))
                source: Source = partial(self._played, team, policy)
                if self.recorded:
                    stage = stage.model_copy(
                        update={"episodes": min(stage.episodes, len(self.recorded))}
                    )
                    source = partial(self._replayed, agent, policy)
                before = deepcopy(policy)
                module = RewardModule(
                    policy, stage, stage_seed(recipe, name), bool(recipe.init), source
                )
                history = self.fitter.fit(name, module, count, self.checkpoint, kept)
                has_rival = recipe.init or recipe.checkpoint.best_of > 1
                if not (team and has_rival):
                    return Learned(policy, {name: history}, None)
                choice = self._best(team, before if recipe.init else None, policy, kept)
        except InputError as error:
            fault = str(error).rstrip(".")
            raise InputError(
                f"Stage {name} stops: {fault}. {last_good(self.checkpoint)}".strip()
            ) from error
        return Learned(policy if choice["step"] else given, {name: history}, choice)

    def _played(
        self, team: Players | None, policy: Policy, numbers: range, exploration: float
    ) -> list[Try]:
        assert team is not None
        first = PLAYED_SEEDS + SEEDS_APART * self.fitter.recipe.seed
        return team.play(
            policy, range(first + numbers.start, first + numbers.stop), "train", exploration
        )

    def _replayed(self, agent: Agent, policy: Policy, numbers: range, _: float) -> list[Try]:
        assert self.recorded is not None
        agent.policy.load_state_dict(policy.state_dict())
        return [replay(agent, self.recorded.dataset[n], self.recorded) for n in numbers]

    def _best(
        self, team: Players, before: Policy | None, policy: Policy, kept: dict[int, Path]
    ) -> dict[str, Any]:
        """Loads the checkpoint with the most successes on validation starts, or the latest such."""
        recipe, tried = self.fitter.recipe, []
        seeds = range(FIRST_SEED, FIRST_SEED + recipe.checkpoint.episodes)
        stage = [*recipe.stages.values()][-1]

        def at(step: int) -> Policy:
            if not step:
                assert before is not None
                return before
            load_trained_parts(policy, stage, read_checkpoint(kept[step]))
            return policy

        for step in [0] * bool(before) + [step for step, path in kept.items() if path.exists()]:
            rate = success_rate(
                [{"success": t.success} for t in team.play(at(step), seeds, "tune")]
            )
            console.print(
                f"{_title(step).capitalize()} succeeds in {rate['success']:.1%} of {len(seeds)}."
            )
            tried.append({"step": step, **rate})
        choice = choice_among(tried)
        at(choice["step"])
        console.print(f"This run keeps {_title(choice['step'])}.")
        return choice


def _title(step: int) -> str:
    return f"the policy of step {step}" if step else "the policy that it was given"


def _with_critic(given: Policy, reward: Any, seed: int) -> Policy:
    """A copy with a critic. That is new, unless the policy has one for the same reward."""
    torch.manual_seed(seed)
    spec = given.spec.model_copy(update={"reward": reward})
    policy, weights = Policy(given.model, spec, given.vision.encoder.config), given.state_dict()
    if given.spec.reward != reward:
        weights = {
            name: w
            for name, w in weights.items()
            if not name.startswith(("critic.", "action_critic."))
        }
    policy.load_state_dict(policy.state_dict() | weights)
    return policy

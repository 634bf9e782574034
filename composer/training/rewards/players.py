"""Plays the policy's tries in its environment, in a process for each core."""

import json
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import gymnasium
import numpy as np
import torch

from composer.envs.base import Environment
from composer.envs.catalogue import environment_of
from composer.evaluation.workers import worker_count
from composer.policy.model import Policy
from composer.policy.weights import load_policy, save_policy
from composer.recipe.schema import Reevaluation
from composer.runtime.agent import Agent
from composer.system.atomic import remove_whole
from composer.system.devices import one_thread
from composer.system.errors import InputError
from composer.system.processes import process_pool
from composer.training.rewards.together import together
from composer.training.rewards.tries import Try, play
from perception.text import TextEncoder


class Order(NamedTuple):
    weights: dict[str, np.ndarray]
    split: str
    exploration: float


@dataclass
class Player:
    """One process's copy of the policy, and its environment."""

    agent: Agent
    settings: Reevaluation
    envs: dict[str, list[gymnasium.Env]] = field(default_factory=dict)
    """By their split. There is one at most, since some simulators cannot share a process."""

    def play(self, order: Order, seeds: Sequence[int]) -> list[Try]:
        self.agent.policy.load_state_dict({n: torch.tensor(w) for n, w in order.weights.items()})
        self.agent.exploration, waiting, tries = order.exploration, iter(seeds), {}

        def play_in(env: gymnasium.Env, agent: Agent) -> None:
            for seed in waiting:
                try:
                    tries[seed] = play(agent, env, seed)
                except Exception as error:
                    said = error if isinstance(error, InputError) else f"it failed with {error!r}"
                    raise InputError(f"in the episode with seed {seed}, {said}") from error

        with one_thread():
            together(self.agent, [partial(play_in, env) for env in self._envs(order.split)])
        return [tries[seed] for seed in seeds]

    def close(self) -> None:
        while self.envs:
            for env in self.envs.popitem()[1]:
                env.close()

    def _envs(self, split: str) -> list[gymnasium.Env]:
        if split not in self.envs:
            self.close()
            spec = self.agent.policy.spec
            settings = self.settings.evaluation.model_copy(update={"split": split})
            environment = environment_of(spec.simulator, settings)
            assert environment is not None
            count = environment.at_once if self.agent.device.type == "cpu" else 1
            self.envs[split] = [environment.make(spec, settings) for _ in range(count)]
        return self.envs[split]


@dataclass
class Players:
    own: Player
    pool: Executor | None
    workers: int
    assignment: tuple[Path, str, str]
    """From which a new process loads its player."""

    def play(self, policy: Policy, seeds: range, split: str, exploration: float = 0) -> list[Try]:
        """Each try depends on the weights and its seed, and on its batch only by rounding."""
        weights = {name: weight.cpu().numpy() for name, weight in policy.state_dict().items()}
        order = Order(weights, split, exploration)
        if self.pool is None:
            return self.own.play(order, seeds)
        size = -(-len(seeds) // self.workers)
        shares = [seeds[start : start + size] for start in range(0, len(seeds), size)]
        try:
            played = self.pool.map(partial(_play_in_new_process, self.assignment, order), shares)
            return [one for share in played for one in share]
        except BrokenExecutor as error:
            raise InputError("a process that played episodes crashed or was killed") from error


def agent_for(policy: Policy, text: TextEncoder, device: str) -> Agent:
    """With a copy of the policy. It has no delay, since a decision is judged by what follows."""
    copy = deepcopy(policy)
    execution = policy.model.execution.model_copy(update={"delay": 0})
    copy.model = policy.model.model_copy(update={"execution": execution})
    return Agent(copy, text, device)


@contextmanager
def players(
    agent: Agent, environment: Environment, settings: Reevaluation, folder: Path
) -> Iterator[Players]:
    """New processes load the policy from `folder`, which is removed afterwards."""
    settings = settings.model_copy(update=dict(agent.policy.model))
    own, workers = Player(agent, settings), worker_count(agent, environment, settings.evaluation)
    with ExitStack() as stack:
        stack.callback(own.close)
        pool = None
        if workers:
            remove_whole(folder)
            stack.callback(remove_whole, folder)
            save_policy(agent.policy, agent.text, folder)
            pool = stack.enter_context(process_pool(workers))
        yield Players(own, pool, workers, (folder, settings.model_dump_json(), agent.device.type))


def _play_in_new_process(
    assignment: tuple[Path, str, str], order: Order, seeds: range
) -> list[Try]:
    return _load_player(*assignment).play(order, seeds)


@cache
def _load_player(folder: Path, settings: str, device: str) -> Player:
    recipe = Reevaluation.model_validate(json.loads(settings))
    return Player(Agent(*load_policy(folder, recipe.model), device), recipe)

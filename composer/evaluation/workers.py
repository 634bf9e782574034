"""Plays episodes in this process, or shares them among others that each load the policy."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import TypeVar

import gymnasium

from composer.envs.base import Environment
from composer.envs.catalogue import environment_of
from composer.policy.weights import load_policy
from composer.recipe.evaluation import Evaluation
from composer.recipe.schema import Reevaluation
from composer.runtime.agent import Agent
from composer.system.console import track
from composer.system.devices import one_thread, processes_that_fit
from composer.system.processes import in_processes

T = TypeVar("T")


@dataclass
class Worker:
    """One process's policy and simulator."""

    agent: Agent
    environment: Environment
    env: gymnasium.Env
    settings: Evaluation
    out: Path
    successes: list[bool] = field(default_factory=list)
    """The outcomes of the episodes that it has played so far."""


Play = Callable[[Worker, int], T]


def play_all(
    play: Play[T], episodes: Sequence[int], agent: Agent, run: Path, recipe: Reevaluation, out: Path
) -> Iterator[T]:
    """Yields each episode's result in order. `run` holds the agent's saved policy."""
    if workers := worker_count(agent, _environment(agent, recipe), recipe.evaluation):
        # The settings go as JSON, so that they can be a cache's key.
        assignment = (run, recipe.model_dump_json(), agent.device.type, out)
        job = partial(_play_in_new_process, play, assignment)
        yield from in_processes(job, episodes, "Rolling out", workers)
    else:
        worker = _worker(agent, recipe, out)
        with worker.env, one_thread():
            yield from (play(worker, n) for n in track(episodes, "Rolling out", len(episodes)))


def worker_count(agent: Agent, environment: Environment, settings: Evaluation) -> int:
    """How many new processes play. Unless the user says, no more than the device has room for."""
    wanted = environment.workers(settings)
    if settings.workers or not wanted:
        return wanted
    weight_bytes = sum(w.nbytes for part in (agent.policy, agent.text) for w in part.parameters())
    return processes_that_fit(wanted, agent.device, weight_bytes)


def _play_in_new_process(play: Play[T], assignment: tuple[Path, str, str, Path], episode: int) -> T:
    with one_thread():
        return play(_load_worker(*assignment), episode)


@cache
def _load_worker(run: Path, settings: str, device: str, out: Path) -> Worker:
    recipe = Reevaluation.model_validate(json.loads(settings))
    agent = Agent(*load_policy(run, recipe.model), device, recipe.evaluation.candidates)
    return _worker(agent, recipe, out)


def _worker(agent: Agent, recipe: Reevaluation, out: Path) -> Worker:
    environment = _environment(agent, recipe)
    env = environment.make(agent.policy.spec, recipe.evaluation, recipe.data.root)
    return Worker(agent, environment, env, recipe.evaluation, out)


def _environment(agent: Agent, recipe: Reevaluation) -> Environment:
    environment = environment_of(agent.policy.spec.simulator, recipe.evaluation)
    assert environment is not None
    return environment

"""Plays episodes in this process, or shares them among others that each load the policy."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import TypeVar

import gymnasium

from composer.checkpoint import load_policy
from composer.console import track
from composer.devices import one_thread
from composer.evaluation.episodes import make_simulator
from composer.processes import in_processes
from composer.recipe.schema import Evaluation, Reevaluation
from composer.runtime import Agent

T = TypeVar("T")


@dataclass
class Player:
    agent: Agent
    env: gymnasium.Env
    settings: Evaluation
    out: Path
    successes: list[bool] = field(default_factory=list)
    """Of the episodes that it has played."""


@dataclass(frozen=True)
class Assignment:
    """All that a worker needs. The settings are JSON, so that this can be a cache's key."""

    run: Path
    settings: str
    device: str
    out: Path


Play = Callable[[Player, int], T]


def here(
    play: Play[T], episodes: Sequence[int], agent: Agent, settings: Evaluation, out: Path
) -> list[T]:
    with make_simulator(agent.policy.spec, settings) as env, one_thread():
        player = Player(agent, env, settings, out)
        played = [play(player, n) for n in track(episodes, "Rolling out", len(episodes))]
    return played


def elsewhere(
    play: Play[T], episodes: Sequence[int], assignment: Assignment, workers: int
) -> Iterator[T]:
    return in_processes(partial(_play, play, assignment), episodes, "Rolling out", workers)


def _play(play: Play[T], assignment: Assignment, episode: int) -> T:
    with one_thread():
        return play(_player(assignment), episode)


@cache
def _player(assignment: Assignment) -> Player:
    settings = Reevaluation.model_validate(json.loads(assignment.settings))
    evaluation, parts = settings.evaluation, load_policy(assignment.run, settings.model)
    agent = Agent(*parts, assignment.device, evaluation.candidates)
    env = make_simulator(agent.policy.spec, evaluation, settings.data.root)
    return Player(agent, env, evaluation, assignment.out)

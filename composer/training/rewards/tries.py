"""A try is one of the policy's own episodes: what it decided on, what it did and what it earned."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from torch.utils._pytree import tree_map

from composer.data.dataset import Episode
from composer.evaluation.episodes import reward_of
from composer.policy.observation import Observation
from composer.runtime.agent import Agent
from composer.runtime.guard import Refusal
from composer.runtime.memory import RawObservation
from composer.system.errors import InputError
from composer.training.rewards.recorded import RecordedTries


class Try(NamedTuple):
    decisions: dict[str, Any]
    """Arrays with a row for each decision."""
    instructions: list[str]
    """That of each decision."""
    language: dict[str, list[np.ndarray]]
    """The embeddings of each instruction."""
    success: bool
    steps: int


class Notes:
    """Lets an agent act through one episode, and keeps what training needs of it."""

    def __init__(self, agent: Agent) -> None:
        self.agent = agent
        self.rows: list[dict[str, Any]] = []
        self.instructions: list[str] = []
        self.actions: list[np.ndarray] = []
        self.rewards: list[float] = []

    def act(self, observation: RawObservation, is_corrected: bool = False) -> np.ndarray:
        step, time = self.agent.act(observation), len(self.actions)
        if step.planned_at == time:
            self.instructions.append(observation["instruction"])
            self.rows.append(
                {
                    "observation": _as_arrays(
                        self.agent.latest.inputs, self.agent.policy.vision.dense.cameras
                    ),
                    "picks": self.agent.latest.picks.cpu().numpy().copy(),
                    "time": time,
                    "value": np.float32(step.value or 0),
                    "is_corrected": is_corrected,
                    "is_held": bool(step.held) and "action" not in observation,
                }
            )
        return step.action

    def note(self, executed: np.ndarray, reward: float) -> None:
        if not math.isfinite(reward):
            raise InputError(f"the reward at step {len(self.rewards)} is {reward}")
        self.actions.append(executed)
        self.rewards.append(reward)

    def finished(self, success: bool) -> Try:
        agent, actions = self.agent, np.array(self.actions, np.float32)
        decisions = tree_map(lambda *rows: np.stack(rows), *self.rows)
        times = decisions.pop("time")
        ahead = times[:, None] + agent.action_repeat * np.arange(agent.policy.model.head.horizon)
        decisions |= {
            "actions": actions[ahead.clip(max=len(actions) - 1)],
            "valid": ahead < len(actions),
            "reward": np.add.reduceat(np.array(self.rewards, np.float32), times),
        }
        language = {
            said: [part[0].cpu().numpy() for part in agent.check(said)]
            for said in dict.fromkeys(self.instructions)
        }
        return Try(decisions, self.instructions, language, success, len(actions))


def play(agent: Agent, env: gymnasium.Env, seed: int) -> Try:
    observation, info = env.reset(seed=seed)
    agent.reset(seed)
    notes, is_over = Notes(agent), False
    while not is_over:
        try:
            action = notes.act(observation)
        except Refusal:
            if not notes.actions:
                raise
            break  # A robot would stop here, so the episode fails.
        env.set_wrapper_attr("needed", agent.needed_cameras, force=False)
        observation, reward, terminated, truncated, info = env.step(action.copy())
        notes.note(action, reward_of(agent.policy.spec, reward, info))
        if info.get("new_task"):
            agent.reset(seed, time=len(notes.actions))
        is_over = terminated or truncated
    return notes.finished(bool(info["success"]))


def replay(agent: Agent, episode: Episode, recorded: RecordedTries) -> Try:
    """Shows the policy a recorded try, and notes what the robot did in place of its own actions."""
    agent.reset(action_repeat=1)
    notes, (rewards, corrected, success) = Notes(agent), recorded.marked(episode)
    try:
        for frame, reward, is_corrected in zip(episode, rewards, corrected, strict=True):
            if not np.isfinite(frame["action"]).all():
                raise InputError(f"the action at step {len(notes.actions)} is not finite")
            notes.act(frame, bool(is_corrected))
            notes.note(frame["action"], float(reward))
            agent.executed(frame["action"])
    except ValueError as error:
        number = episode.span.number
        raise InputError(
            f"in episode {number}, {str(error).rstrip('.')}. "
            f"Leave it out with data.episodes=[not {number}]"
        ) from error
    return notes.finished(success)


def _as_arrays(inputs: Observation, cameras: Sequence[str]) -> Mapping[str, Any]:
    """Plain data, since that is all that a checkpoint may hold. Only `cameras` need images."""
    inputs = inputs._replace(images={camera: inputs.images[camera] for camera in cameras})
    parts = inputs._asdict() | {"history": inputs.history and inputs.history._asdict()}
    present = {name: part for name, part in parts.items() if part is not None}
    return tree_map(lambda part: part[0].cpu().numpy().copy(), present)

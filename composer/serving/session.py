"""One client's connection: it answers requests, and carries an episode from one to the next."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch

from composer.runtime.chunks import Executor
from composer.runtime.dropping import slot_keys
from composer.runtime.memory import Memory, RawObservation
from composer.runtime.planner import Plan, Planner, Request
from composer.serving.requests import Client, RequestReader

FASTER = 2.0
"""A state that moved this many times faster than any demonstration begins a new episode."""


def metadata(planner: Planner, reader: RequestReader) -> dict[str, Any]:
    spec, model = planner.policy.spec, planner.policy.model
    return {
        "cameras": {
            camera: {"keys": keys, "shape": [*spec.recorded.get(camera, spec.cameras[camera]), 3]}
            for camera, keys in reader.camera_keys().items()
        },
        "state": spec.state,
        "action": spec.action,
        "state_names": spec.state_names,
        "action_names": spec.action_names,
        "fps": spec.robot_fps,
        "horizon": model.head.horizon * spec.action_repeat,
        "execute": _steps_a_request(planner),
        "skills": spec.skills,
        "slots": planner.slot_count,
    }


def _steps_a_request(planner: Planner) -> int:
    settings = planner.policy.model.execution
    return (
        settings.execute if settings.ensemble is None else 1
    ) * planner.policy.spec.action_repeat


class Answered(NamedTuple):
    observation: RawObservation
    request: Request
    plan: Plan
    actions: np.ndarray
    """As they were sent, one for each policy step."""
    previous: np.ndarray | None
    """The action before them."""


class Session:
    """A client that sends `reset` has its objects tracked, so that they keep their slots.

    For any other, slots are found afresh. Its last request still serves as the history and as the
    start for the step limit, if the new one plainly continues it.
    """

    def __init__(self, planner: Planner, reader: RequestReader | None = None) -> None:
        self.planner, self.policy = planner, planner.policy
        self.reader = reader or RequestReader(self.policy.spec)
        self.generator = torch.Generator().manual_seed(0)
        self.sends_reset = False
        self.last: Answered | None = None
        self.executor = Executor(self.policy.model.execution, self.policy.model.head.horizon)

    def answer(self, message: dict[str, Any]) -> dict[str, Any]:
        """Raises a ValueError that names what is wrong with the message."""
        seen, client = self.reader.read(message)
        dropped = _optional(message, "drop_slots", list) or ()
        request = Request(
            seen["instruction"],
            _optional(message, "force_skill", str),
            slot_keys(s if isinstance(s, str) else _integer(s, "drop_slots") for s in dropped),
        )
        if _optional(message, "reset", int):
            self.sends_reset, self.last = True, None
            self.generator.manual_seed(0)
        if "seed" in message:
            self.generator.manual_seed(_integer(message["seed"], "seed"))
        memory, previous, running = self._carried(message, seen, client)
        joined = running if self.policy.model.execution.join else None
        plan = self.planner.plan(memory, seen, request, self.generator, running=joined)

        is_same = self.last is not None and self.last.request == request
        chunk = self._ensembled(plan.chunk, len(memory.executed) if is_same else 0)
        if running:  # The robot will have executed these by the time that the reply arrives.
            chunk = np.concatenate([running[0][: running[1]], chunk[running[1] :]])
        actions, was_cut = self.planner.limited(chunk, seen["state"], previous, plan.step.held)
        self.last = Answered(seen, request, plan, actions, previous)
        sent = self._fitted(actions, client)
        cut_steps = np.repeat(was_cut, self.policy.spec.action_repeat, 0)[: len(sent)]
        return {
            "actions": sent,
            "trace": _trace(plan)
            | {"limited": [np.flatnonzero(row).tolist() for row in cut_steps]},
            "policy_timing": {"infer_ms": 1000 * plan.seconds},
        }

    def _ensembled(self, chunk: np.ndarray, since: int) -> np.ndarray:
        """Under ensembling, averages it with earlier chunks. The last is `since` steps old."""
        chunks = self.executor.chunks
        if not since:
            chunks.clear()
        now = chunks[-1].first_policy_step + since if chunks else 0
        self.executor.add(now, chunk, now)
        return np.stack([self.executor.action(now + step) for step in range(len(chunk))])

    def _carried(
        self, message: dict[str, Any], seen: RawObservation, client: Client
    ) -> tuple[Memory, np.ndarray | None, tuple[np.ndarray, int] | None]:
        """The memory, the last action executed, and the running chunk to continue."""
        fresh = Memory(self.policy)
        if (last := self.last) is None:
            return fresh, None, None
        repeat, chunk = self.policy.spec.action_repeat, last.actions
        done, delay = (
            -(-_integer(message.get(key, default), key) // repeat)
            for key, default in (("executed", self._usually_executed(seen, client)), ("delay", 0))
        )
        if done + delay > len(chunk):
            raise ValueError(
                f"'executed' and 'delay' add up to more than {len(chunk) * repeat} steps."
            )
        previous = chunk[done - 1] if done else last.previous
        memory = last.plan.memory.after(last.observation, *chunk[:done])
        if not (is_same_task := seen["instruction"] == last.observation["instruction"]):
            memory = memory.for_new_instruction()
        if not self.sends_reset:
            if not (is_same_task and self._is_reachable(seen["state"], previous, done)):
                return replace(fresh, watch=memory.for_new_instruction().watch), None, None
            if np.array_equal(seen["state"], last.observation["state"]):
                return replace(fresh, watch=memory.watch), None, None  # It may be asked again.
            memory = replace(memory, last_look=None)
        return memory, previous, (chunk[done:], delay) if delay else None

    def _usually_executed(self, seen: RawObservation, client: Client) -> int:
        """Of the counts that this kind of client uses, the one that best explains the state."""
        assert self.last is not None
        repeat, chunk = self.policy.spec.action_repeat, self.last.actions
        counts = client.executes or [_steps_a_request(self.planner)]
        return min(
            (min(count, len(chunk) * repeat) for count in counts),
            key=lambda count: self.planner.lead(chunk[(count - 1) // repeat], seen["state"]),
        )

    def _is_reachable(self, state: np.ndarray, previous: np.ndarray | None, steps: int) -> bool:
        assert self.last is not None
        if self.policy.spec.envelope is None or previous is None:
            return False
        columns = self.planner.guard.state
        before, now = (torch.tensor(x).float() for x in (self.last.observation["state"], state))
        moved = (columns.nearest_turn(now, before) - before).abs()
        allowed = FASTER * steps * columns.step + self.planner.guard.spans / 100
        return bool((moved <= allowed).all()) and self.planner.lead(previous, state) <= FASTER

    def _fitted(self, actions: np.ndarray, client: Client) -> np.ndarray:
        """One action for each of the robot's steps. A chunk that is too short ends in holding."""
        actions = np.repeat(actions, self.policy.spec.action_repeat, axis=0)
        still = self.planner.limits.still(torch.tensor(actions[-1])).numpy()
        padding = np.tile(still, (max(client.least_actions - len(actions), 0), 1))
        return np.concatenate([actions, padding])[: client.most_actions]


def _trace(plan: Plan) -> dict[str, Any]:
    """As lists, since clients take one row of every array for each step."""
    step, own = plan.step, plan.step.camera_masks.own
    return {
        "skill": step.skill,
        "skill_probs": step.skill_probs,
        "slots": step.slots,
        "slot_scores": step.slot_scores.tolist(),
        "slot_names": step.slot_names,
        "slot_cameras": [camera for camera, masks in own.items() for _ in masks],
        "slot_boxes": [_box(mask) for masks in own.values() for mask in masks],
        "held": step.held,
    }


def _optional(message: dict[str, Any], key: str, kind: type) -> Any:
    if (value := message.get(key)) is not None and not isinstance(value, kind):
        raise ValueError(f"'{key}' cannot be {type(value).__name__}.")
    return value


def _integer(value: Any, key: str) -> int:
    if not isinstance(value, int) or value < 0:
        raise ValueError(f"'{key}' takes whole numbers from 0.")
    return value


def _box(mask: np.ndarray) -> list[float] | None:
    """Left, top, right and bottom, as shares of its camera's image. None for an empty slot."""
    rows, columns = (np.flatnonzero((mask > 0.5).any(axis)) for axis in (1, 0))
    if not len(rows):
        return None
    corners = np.array([[columns[0], rows[0]], [columns[-1] + 1, rows[-1] + 1]])
    return (corners / mask.shape[::-1]).ravel().tolist()

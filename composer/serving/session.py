"""One client's requests. Each stands alone, unless the client has begun an episode with `reset`."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from composer.runtime.memory import Memory
from composer.runtime.planner import Plan, Planner, Request

USUAL_KEYS = ("observation/image", "observation/wrist_image")
"""What openpi's clients call the first two cameras."""


def metadata(planner: Planner) -> dict[str, Any]:
    spec, model = planner.policy.spec, planner.policy.model
    return {
        "cameras": {
            camera: {"keys": keys, "shape": [*spec.recorded.get(camera, spec.cameras[camera]), 3]}
            for camera, keys in _camera_keys(planner).items()
        },
        "state": spec.state,
        "action": spec.action,
        "horizon": model.head.horizon * spec.action_repeat,
        "execute": model.execution.execute * spec.action_repeat,
        "skills": spec.skills,
        "slots": planner.slot_count,
    }


class Session:
    def __init__(self, planner: Planner) -> None:
        self.planner, self.policy = planner, planner.policy
        self.generator = torch.Generator().manual_seed(0)
        self.carries = False
        self.last: Plan | None = None

    def answer(self, message: dict[str, Any]) -> dict[str, Any]:
        """Raises a ValueError that names what is wrong with the message."""
        seen, action_repeat = (
            self.policy.spec.checked(self._observation(message)),
            self.policy.spec.action_repeat,
        )
        request = Request(
            seen["instruction"],
            _optional(message, "force_skill", str),
            frozenset(
                _integer(slot, "drop_slots")
                for slot in _optional(message, "drop_slots", list) or ()
            ),
        )
        if _optional(message, "reset", int):
            self.carries, self.last = True, None
            self.generator.manual_seed(0)
        if "seed" in message:
            self.generator.manual_seed(_integer(message["seed"], "seed"))
        memory, running = self._carried(message)
        plan = self.planner.plan(memory, seen, request, self.generator, running=running)
        self.last, step = plan if self.carries else None, plan.step
        own = step.camera_masks.own
        return {
            "actions": np.repeat(plan.chunk, action_repeat, axis=0),
            # Lists, since clients take one row of every array for each step.
            "trace": {
                "skill": step.skill,
                "skill_probs": step.skill_probs,
                "slots": step.slots,
                "slot_scores": step.slot_scores.tolist(),
                "slot_names": step.slot_names,
                "slot_cameras": [camera for camera, masks in own.items() for _ in masks],
                "slot_boxes": [_box(mask) for masks in own.values() for mask in masks],
            },
            "policy_timing": {"infer_ms": 1000 * plan.seconds},
        }

    def _carried(self, message: dict[str, Any]) -> tuple[Memory, tuple[np.ndarray, int] | None]:
        """The memory of the last look, and the chunk to go on from."""
        if self.last is None:
            return Memory(self.policy), None
        chunk, action_repeat = self.last.chunk, self.policy.spec.action_repeat
        usual = self.policy.model.execution.execute * action_repeat
        done, delay = (
            -(-_integer(message.get(key, default), key) // action_repeat)
            for key, default in (("executed", usual), ("delay", 0))
        )
        if done + delay > len(chunk):
            raise ValueError(
                f"'executed' and 'delay' add up to more than {len(chunk) * action_repeat} steps."
            )
        memory = replace(self.last.memory, executed=tuple(chunk[:done]))
        return memory, (chunk[done:], delay) if delay else None

    def _observation(self, message: dict[str, Any]) -> dict[str, Any]:
        def one_of(*keys: str) -> Any:
            if not (found := [key for key in keys if key in message]):
                raise ValueError(f"The message has no {' or '.join(map(repr, keys))}.")
            return message[found[0]]

        images = {camera: one_of(*keys) for camera, keys in _camera_keys(self.planner).items()}
        prompt = one_of("prompt") if self.policy.spec.has_language else message.get("prompt", "")
        if not isinstance(prompt, str):
            raise ValueError("'prompt' must be text.")
        return {"images": images, "state": one_of("observation/state"), "instruction": prompt}


def _camera_keys(planner: Planner) -> dict[str, list[str]]:
    own = {camera: f"observation/{camera}" for camera in planner.policy.spec.cameras}
    usual = dict(zip(own, USUAL_KEYS, strict=False))
    return {
        camera: [key, *({usual[camera]} - {*own.values()} if camera in usual else ())]
        for camera, key in own.items()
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

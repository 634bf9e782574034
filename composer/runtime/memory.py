"""The tracking state of a running policy, by which objects keep their slots over an episode."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from composer.policy.model import Policy
from composer.policy.observation import History, Observation
from composer.runtime.guard import NEVER, Watch
from perception.slots import CENTRE, Slots, is_present
from perception.world_model import Scene

RawObservation = Mapping[str, Any]


@dataclass(frozen=True)
class Memory:
    policy: Policy
    last_look: Observation | None = None
    """The last decision's observation. Hidden objects stay in it, where they were expected."""
    recent: tuple[tuple[RawObservation, int], ...] = ()
    """The latest observations, newest first, each with its age in policy steps."""
    executed: tuple[np.ndarray, ...] = ()
    """The actions since the last look."""
    watch: Watch | None = None
    """The guard's, as of the last look."""

    def look(self, raw: RawObservation) -> tuple[Observation, Scene, "Memory"]:
        """Finds and tracks the objects. Returns the policy's input, the scene and the new state."""
        policy, spec, last = self.policy, self.policy.spec, self.last_look
        executed = self.batch(self.executed or np.zeros((1, spec.action))).float()
        expected = None if last is None else policy.forecast(last, executed)[:, -1]
        scenes = self._find_slots([raw, *(seen for seen, _ in self.recent)], expected)
        scene = scenes.first()
        slots = kept = scene.slots
        if expected is not None:
            kept = torch.where(is_present(slots)[..., None], slots, expected)

        changes = [policy.vision.velocity(slots, earlier[None]) for earlier in scenes.slots[1:]]
        velocity = torch.zeros_like(slots)
        if changes:
            velocity = changes[0] / self.recent[0][1]
        elif last is not None:
            velocity = policy.vision.velocity(slots, last.slots) / executed.shape[1]
        changes += [torch.zeros_like(slots)] * spec.history
        observation = Observation(
            {camera: self.batch(raw["images"][camera]) for camera in spec.cameras},
            self.batch(raw["state"]).float(),
            executed[:, -1],
            slots,
            velocity,
            self._history(raw, changes),
        )
        memory = replace(self, last_look=observation._replace(slots=kept), executed=())
        return observation, scene, memory

    def after(self, raw: RawObservation, *actions: np.ndarray) -> "Memory":
        """The state once these actions have been executed, from this observation on."""
        settings = self.policy.model.execution
        recent = [(seen, age + len(actions)) for seen, age in ((raw, 0), *self.recent) if actions]
        return replace(
            self,
            recent=tuple(recent[: max(settings.glance, settings.history - 1)]),
            executed=(*self.executed, *map(np.copy, actions)),
        )

    def for_new_instruction(self) -> "Memory":
        """Its object has not been seen yet."""
        return replace(self, watch=self.watch and self.watch._replace(unseen=torch.tensor(NEVER)))

    def with_look(self, looked: "Memory", since: int) -> "Memory":
        """Takes over the look that another memory had `since` actions ago."""
        executed = self.executed[len(self.executed) - since :]
        return replace(self, last_look=looked.last_look, watch=looked.watch, executed=executed)

    @torch.inference_mode()
    def forecast(self, actions: np.ndarray) -> np.ndarray:
        """Each slot's centre at the last look, then after each action, as x and y in pixels.

        They are pixels of the slot's own camera, after any correction by `world.steady`.
        """
        if self.last_look is None or not self.policy.vision.slot_count:
            raise ValueError("A forecast needs a policy with slots, and one call of act() first.")
        path = self.policy.forecast(self.last_look, self.batch(actions).float())[0]
        sizes = [
            self.policy.spec.cameras[camera][::-1] for camera in self.policy.vision.slot_cameras
        ]
        centres = torch.cat([self.last_look.slots, path])[..., CENTRE].cpu().numpy()
        return (centres + 1) * np.repeat(sizes, centres.shape[1] // len(sizes), 0) / 2 - 0.5

    def batch(self, value: Any) -> Tensor:
        """A copy of `value` as a batch of one, where the policy is."""
        return torch.from_numpy(np.array(value, order="C"))[None].to(self.policy.device)

    def _find_slots(self, moments: list[RawObservation], expected: Slots | None) -> Scene:
        """In all moments as one batch, which costs little more than one."""
        images = {
            camera: self.batch([moment["images"][camera] for moment in moments])[0]
            for camera in self.policy.vision.slot_cameras
        }
        states = self.batch([moment["state"] for moment in moments])[0].float()
        expected = None if expected is None else expected.expand(len(moments), -1, -1)
        return self.policy.find_slots(images, states, expected)

    def _history(self, raw: RawObservation, changes: list[Slots]) -> History | None:
        if not (count := self.policy.spec.history - 1):
            return None
        known = self.recent[: self.policy.model.execution.history - 1]
        past, ages = zip(*[*known, *[(raw, 1)] * count][:count], strict=True)
        history = History(
            self.batch(np.arange(count) < len(known)),
            self.batch(ages),
            self.batch([seen["state"] for seen in past]).float(),
            {
                camera: self.batch([seen["images"][camera] for seen in past])
                for camera in self.policy.vision.dense.cameras
            },
            torch.stack(changes[:count], 1)[..., CENTRE],
        )
        if min(ages[0], len(self.executed)) < 2:
            return history
        state, actions = self.batch(raw["state"]).float(), self.batch(self.executed[:-3:-1])[0]
        return self.policy.with_last_step(history, state, actions.float())

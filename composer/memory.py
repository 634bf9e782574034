"""What a running policy carries from one step to the next, so that objects keep their slots."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from composer.history import History
from composer.policy import Percept, Policy
from perception.slots import CENTRE, Slots, is_present
from perception.world_model import Scene

Observation = Mapping[str, Any]


@dataclass(frozen=True)
class Memory:
    policy: Policy
    last_look: Percept | None = None
    """Hidden objects stay in it, where they were expected to be."""
    recent: tuple[Observation, ...] = ()
    """The latest observations, newest first."""
    done: tuple[np.ndarray, ...] = ()
    """The actions since the last look."""

    def look(self, observation: Observation) -> tuple[Percept, Scene | None, "Memory"]:
        policy, spec = self.policy, self.policy.spec
        images = {camera: self.batch(observation["images"][camera]) for camera in spec.cameras}
        done = self.batch(self.done or np.zeros((1, spec.action))).float()
        percept = Percept(images, self.batch(observation["state"]).float(), done[:, -1])
        if policy.world is None:
            percept = percept._replace(history=self._history(observation, []))
            return percept, None, replace(self, done=())
        expected = None if self.last_look is None else policy.forecast(self.last_look, done)[:, -1]
        moments = observation, *self.recent  # Two at once cost little more than one.
        frames = {c: self.batch([m["images"][c] for m in moments])[0] for c in policy.slot_cameras}
        states = self.batch([moment["state"] for moment in moments])[0].float()
        seeds = None if expected is None else expected.expand(len(moments), -1, -1)
        scenes, velocity = policy.look(frames, states, seeds), policy.world.tracker.velocity
        scene = scenes.first()
        slots = kept = scene.slots
        if expected is not None:
            kept = torch.where(is_present(slots)[..., None], slots, expected)
        changes = [velocity(slots, earlier[None]) for earlier in scenes.slots[1:]]
        if not changes and self.last_look is not None and self.last_look.slots is not None:
            changes = [velocity(slots, self.last_look.slots) / done.shape[1]]
        changes += [torch.zeros_like(slots)] * spec.history
        history = self._history(observation, changes)
        percept = percept._replace(slots=slots, velocity=changes[0], history=history)
        return percept, scene, replace(self, last_look=percept._replace(slots=kept), done=())

    def after(self, observation: Observation, action: np.ndarray) -> "Memory":
        settings = self.policy.model.execution
        recent = (observation, *self.recent)[: max(settings.glance, settings.history - 1)]
        return replace(self, recent=recent, done=(*self.done, action.copy()))

    def with_look(self, looked: "Memory", since: int) -> "Memory":
        """Takes over a look that another memory had `since` actions ago."""
        return replace(self, last_look=looked.last_look, done=self.done[len(self.done) - since :])

    @torch.inference_mode()
    def forecast(self, actions: np.ndarray) -> np.ndarray:
        """Each slot's centre at the last look, then after each action, as x and y in pixels.

        They are pixels of the slot's own camera, after any correction by `world.steady`.
        """
        if self.last_look is None or self.last_look.slots is None:
            raise ValueError("A forecast needs a policy with slots, and one call of act() first.")
        path = self.policy.forecast(self.last_look, self.batch(actions).float())[0]
        sizes = [self.policy.spec.cameras[camera][::-1] for camera in self.policy.slot_cameras]
        centres = torch.cat([self.last_look.slots, path])[..., CENTRE].cpu().numpy()
        return (centres + 1) * np.repeat(sizes, centres.shape[1] // len(sizes), 0) / 2 - 0.5

    def batch(self, value: Any) -> Tensor:
        """A copy of `value` as a batch of one, where the policy is."""
        device = self.policy.state_scaling.middle.device
        return torch.from_numpy(np.array(value, order="C"))[None].to(device)

    def _history(self, observation: Observation, changes: list[Slots]) -> History | None:
        if not (count := self.policy.spec.history - 1):
            return None
        known = self.recent[: self.policy.model.execution.history - 1]
        past = [*known, *[observation] * count][:count]
        return History(
            self.batch(np.arange(count) < len(known)),
            self.batch([seen["state"] for seen in past]).float(),
            {
                camera: self.batch([seen["images"][camera] for seen in past])
                for camera in self.policy.whole_views
            },
            torch.stack(changes[:count], 1)[..., CENTRE] if changes else None,
        )

"""What a running policy carries from one step to the next, so that objects keep their slots."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from composer.policy import Percept, Policy
from perception.slots import CENTRE, is_present
from perception.tracking import velocity
from perception.world_model import Scene

Observation = Mapping[str, Any]


@dataclass(frozen=True)
class Memory:
    policy: Policy
    last_look: Percept | None = None
    """Hidden objects stay in it, where they were expected to be."""
    last_image: np.ndarray | None = None
    done: tuple[np.ndarray, ...] = ()
    """The actions since the last look."""

    def look(self, observation: Observation) -> tuple[Percept, Scene | None, "Memory"]:
        policy, spec = self.policy, self.policy.spec
        images = {camera: self.batch(observation["images"][camera]) for camera in spec.cameras}
        done = self.batch(self.done or np.zeros((1, spec.action))).float()
        percept = Percept(images, self.batch(observation["state"]).float(), done[:, -1])
        if policy.world is None:
            return percept, None, replace(self, done=())
        expected = None if self.last_look is None else policy.forecast(self.last_look, done)[:, -1]
        scene = policy.look(images[spec.scene_camera], expected)
        slots = before = kept = scene.slots
        if self.last_image is not None:
            before = policy.look(self.batch(self.last_image), slots).slots
        if expected is not None:
            kept = torch.where(is_present(slots)[..., None], slots, expected)
        percept = percept._replace(slots=slots, velocity=velocity(slots, before))
        return percept, scene, replace(self, last_look=percept._replace(slots=kept), done=())

    def after(self, observation: Observation, action: np.ndarray) -> "Memory":
        image = np.array(observation["images"][self.policy.spec.scene_camera])
        return replace(self, last_image=image, done=(*self.done, action.copy()))

    @torch.inference_mode()
    def forecast(self, actions: np.ndarray) -> np.ndarray:
        """Each slot's centre at the last look, then after each action, as x and y in pixels."""
        if self.last_look is None or self.last_look.slots is None:
            raise ValueError("A forecast needs a policy with slots, and one call of act() first.")
        path = self.policy.forecast(self.last_look, self.batch(actions).float())[0]
        height, width = self.policy.spec.cameras[self.policy.spec.scene_camera]
        centres = torch.cat([self.last_look.slots, path])[..., CENTRE].cpu().numpy()
        return (centres + 1) * [width / 2, height / 2] - 0.5

    def batch(self, value: Any) -> Tensor:
        """A copy of `value` as a batch of one, where the policy is."""
        device = self.policy.state_scaling.middle.device
        return torch.from_numpy(np.array(value, order="C"))[None].to(device)

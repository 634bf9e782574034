"""Runs a policy step by step: it plans a chunk, hands it out, and says why."""

from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from composer.errors import suggest
from composer.policy import Policy
from perception.text import Language, TextEncoder
from perception.tracking import Track


@dataclass(frozen=True)
class Step:
    action: np.ndarray
    """In the dataset's own units."""
    skill: str
    skill_probs: dict[str, float]
    slots: list[int]
    """The chosen slots, best first. Nothing else of the scene camera reached the head."""
    slot_scores: np.ndarray
    masks: np.ndarray
    """Slots x height x width, from 0 to 1."""
    planned_at: int
    """The step whose observation led to this action, and to all of the above."""


class Agent:
    def __init__(self, policy: Policy, text: TextEncoder, device: str = "cpu") -> None:
        self.device = torch.device(device)
        self.policy, self.text = policy.to(device).eval(), text.to(device)
        self._read: tuple[str, Language] | None = None
        self.reset()

    @property
    def skills(self) -> list[str]:
        return self.policy.spec.skills

    def reset(self, seed: int = 0) -> None:
        """Starts an episode. The same seed and observations give the same actions."""
        self._generator = torch.Generator().manual_seed(int(seed))
        self._queue: deque[Step] = deque()
        self._request: tuple[str, str | None, set[int]] | None = None
        self._track: Track | None = None
        self._time = 0

    @torch.inference_mode()
    def act(
        self,
        observation: Mapping[str, Any],
        force_skill: str | None = None,
        drop_slots: Iterable[int] = (),
    ) -> Step:
        """The next action. A new instruction or a changed intervention replans at once."""
        self.policy.spec.check(observation)
        request = (observation["instruction"], force_skill, set(drop_slots))
        state = self._batch(np.asarray(observation["state"], np.float32))
        if not self._queue or request != self._request:
            self._queue = deque(self._plan(observation["images"], state, *request))
            self._request = request
        step = self._queue.popleft()
        if self.policy.world is not None and self._track is not None:
            control = self.policy.control(state, self._batch(step.action))
            self._track = self._track.advanced(self.policy.world.dynamics, control)
        self._time += 1
        return step

    def _plan(
        self,
        pictures: Mapping[str, Any],
        state: Tensor,
        instruction: str,
        force_skill: str | None,
        drop_slots: set[int],
    ) -> list[Step]:
        policy, spec, head = self.policy, self.policy.spec, self.policy.model.head
        count = 0 if policy.world is None else policy.world.count
        if force_skill is not None and force_skill not in self.skills:
            raise ValueError(f"Unknown skill '{force_skill}'. {suggest(str(force_skill), self.skills)}")
        if not drop_slots <= set(range(count)):
            raise ValueError(f"drop_slots is {drop_slots}, but this policy has {count} slots.")
        if self._read is None or self._read[0] != instruction:
            self._read = instruction, self.text([instruction])

        images = {camera: self._batch(pictures[camera]) for camera in spec.cameras}
        slots, masks = self._look(images[spec.scene_camera])
        decision = policy(
            slots,
            images,
            state,
            self._read[1],
            luck=torch.rand(1, count, generator=self._generator).to(self.device),
            dropped=self._batch(np.isin(np.arange(count), list(drop_slots))),
            forced=None if force_skill is None else self._batch(self.skills.index(force_skill)),
        )
        noise = torch.randn(1, head.horizon, spec.action, generator=self._generator)
        chunk = policy.action_scaling.undo(policy.head.sample(decision.condition, noise.to(self.device)))
        actions = spec.legal(chunk[0, : head.execute].cpu().numpy())

        route, selection = decision.route, decision.selection
        first = Step(
            action=actions[0],
            skill=self.skills[int(route.index)],
            skill_probs=dict(zip(self.skills, route.logits[0].softmax(-1).tolist(), strict=True)),
            slots=[slot for slot in selection.index[0].tolist() if slot < count] if selection else [],
            slot_scores=selection.scores[0].cpu().numpy() if selection else np.zeros(0, np.float32),
            masks=masks,
            planned_at=self._time,
        )
        return [replace(first, action=action) for action in actions]

    def _look(self, image: Tensor) -> tuple[Tensor | None, np.ndarray]:
        """The present slots and their masks, each object under the number that it had before."""
        if self.policy.world is None:
            return None, np.zeros((0, *image.shape[1:3]), np.float32)
        scene = self.policy.look(image)
        if self._track is not None:
            scene = scene.reordered(self._track.order(scene.slots))
        self._track = Track.seen(scene.slots, self._track)
        return scene.slots, self.policy.world.masks(scene)[0].cpu().numpy()

    def _batch(self, value: Any) -> Tensor:
        return torch.from_numpy(np.array(value, order="C"))[None].to(self.device)

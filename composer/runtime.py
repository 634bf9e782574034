"""Runs a policy step by step: it plans a chunk, hands it out, and says why."""

from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from composer.errors import InputError, suggest
from composer.policy import Decision, Percept, Policy
from composer.recipe.schema import PLANNING_NEEDS
from perception.slots import CENTRE, is_present
from perception.text import Language, TextEncoder
from perception.tracking import velocity

Observation = Mapping[str, Any]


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
    def __init__(
        self, policy: Policy, text: TextEncoder, device: str = "cpu", candidates: int = 1
    ) -> None:
        """With several `candidates`, it runs the chunk whose forecast shows the most progress."""
        if candidates < 1 or (candidates > 1 and not policy.spec.can_plan):
            raise InputError(f"This policy cannot plan over {candidates} chunks: {PLANNING_NEEDS}.")
        self.device, self.candidates = torch.device(device), candidates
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
        self._time = 0
        self._last_image: Tensor | None = None
        self._remembered: Percept | None = None
        """The last look, in which hidden objects stay where they were expected."""
        self._done_since: list[np.ndarray] = []

    @torch.inference_mode()
    def act(
        self,
        observation: Observation,
        force_skill: str | None = None,
        drop_slots: Iterable[int] = (),
    ) -> Step:
        """The next action. A new instruction or a changed intervention replans at once."""
        self.policy.spec.check(observation)
        request = (observation["instruction"], force_skill, set(drop_slots))
        if not self._queue or request != self._request:
            self._queue, self._request = deque(self._plan(observation, *request)), request
        step = self._queue.popleft()
        self._last_image = self._batch(observation["images"][self.policy.spec.scene_camera])
        self._done_since.append(step.action.copy())
        self._time += 1
        return step

    @property
    def is_due(self) -> bool:
        """Whether the running chunk is used up, so that the next `act` will decide anew."""
        return not self._queue

    @torch.inference_mode()
    def masks(self, observation: Observation) -> np.ndarray:
        """The slots that a decision on this observation would have. It changes nothing."""
        self.policy.spec.check(observation)
        return self._look(observation)[2]

    @torch.inference_mode()
    def forecast(self, actions: np.ndarray) -> np.ndarray:
        """Each slot's centre at the last decision, then after each action, as x and y in pixels."""
        if self._remembered is None or self._remembered.slots is None:
            raise ValueError("A forecast needs a policy with slots, and one call of act() first.")
        path = self.policy.forecast(self._remembered, self._batch(actions).float())[0]
        height, width = self.policy.spec.cameras[self.policy.spec.scene_camera]
        centres = torch.cat([self._remembered.slots, path])[..., CENTRE].cpu().numpy()
        return (centres + 1) * [width / 2, height / 2] - 0.5

    def _plan(
        self,
        observation: Observation,
        instruction: str,
        force_skill: str | None,
        drop_slots: set[int],
    ) -> list[Step]:
        count = 0 if self.policy.world is None else self.policy.world.count
        if force_skill is not None and force_skill not in self.skills:
            raise ValueError(
                f"Unknown skill '{force_skill}'. {suggest(str(force_skill), self.skills)}"
            )
        if not drop_slots <= set(range(count)):
            raise ValueError(f"drop_slots is {drop_slots}, but this policy has {count} slots.")
        if self._read is None or self._read[0] != instruction:
            self._read = instruction, self.text([instruction])

        percept, self._remembered, masks = self._look(observation)
        self._done_since = []
        decision = self.policy(
            percept,
            self._read[1],
            luck=torch.rand(1, count, generator=self._generator).to(self.device),
            dropped=self._batch(np.isin(np.arange(count), list(drop_slots))),
            forced=None if force_skill is None else self._batch(self.skills.index(force_skill)),
        )
        actions = self._best_chunk(percept, decision)[: self.policy.model.head.execute]
        route, selection = decision.route, decision.selection
        first = Step(
            action=actions[0],
            skill=self.skills[int(route.index)],
            skill_probs=dict(zip(self.skills, route.logits[0].softmax(-1).tolist(), strict=True)),
            slots=[slot for slot in selection.index[0].tolist() if slot < count]
            if selection
            else [],
            slot_scores=selection.scores[0].cpu().numpy() if selection else np.zeros(0, np.float32),
            masks=masks,
            planned_at=self._time,
        )
        return [replace(first, action=action) for action in actions]

    def _best_chunk(self, percept: Percept, decision: Decision) -> np.ndarray:
        policy, count = self.policy, self.candidates
        noise = torch.randn(
            count, policy.model.head.horizon, policy.spec.action, generator=self._generator
        )
        scaled = policy.head.sample(decision.condition.repeated(count), noise.to(self.device))
        chunks = policy.spec.legal(policy.action_scaling.undo(scaled).cpu().numpy())
        if count == 1:
            return chunks[0]
        assert policy.progress is not None
        near = self._batch(chunks[:, : policy.model.world.forecast_steps])[0]
        outcomes = policy.forecast(percept, near, decision.selection)[:, -1]
        return chunks[int(policy.progress(outcomes, decision.task.expand(count, -1)).argmax())]

    def _look(self, observation: Observation) -> tuple[Percept, Percept, np.ndarray]:
        """What is seen, what is to be remembered, and the masks. Objects keep their slot numbers."""
        policy, spec = self.policy, self.policy.spec
        images = {camera: self._batch(observation["images"][camera]) for camera in spec.cameras}
        done = self._batch(self._done_since or np.zeros((1, spec.action))).float()
        percept = Percept(images, self._batch(observation["state"]).float(), done[:, -1])
        if policy.world is None:
            return percept, percept, np.zeros((0, *spec.cameras[spec.scene_camera]), np.float32)
        expected = (
            None if self._remembered is None else policy.forecast(self._remembered, done)[:, -1]
        )
        scene = policy.look(images[spec.scene_camera], expected)
        slots = scene.slots
        before = slots if self._last_image is None else policy.look(self._last_image, slots).slots
        percept = percept._replace(slots=slots, velocity=velocity(slots, before))
        kept = (
            slots
            if expected is None
            else torch.where(is_present(slots)[..., None], slots, expected)
        )
        return percept, percept._replace(slots=kept), policy.world.masks(scene)[0].cpu().numpy()

    def _batch(self, value: Any) -> Tensor:
        return torch.from_numpy(np.array(value, order="C"))[None].to(self.device)

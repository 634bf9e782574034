"""Runs a policy step by step: it plans a chunk, hands it out, and says why."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import torch

from composer.errors import InputError, suggest
from composer.execution import Executor
from composer.memory import Memory, Observation
from composer.policy import Decision, Percept, Policy
from composer.recipe.schema import PLANNING_NEEDS
from perception.text import Language, TextEncoder, TextTooLongError
from perception.world_model import Scene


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
    averaged_with: tuple[int, ...] = ()
    """Under temporal ensembling, the earlier decisions that also have a share in this action."""


class Agent:
    def __init__(
        self, policy: Policy, text: TextEncoder, device: str = "cpu", candidates: int = 1
    ) -> None:
        """With several `candidates`, it runs the chunk whose forecast shows the most progress."""
        if candidates < 1 or (candidates > 1 and not policy.spec.can_plan):
            raise InputError(f"This policy cannot plan over {candidates} chunks: {PLANNING_NEEDS}.")
        self.device, self.candidates = torch.device(device), candidates
        self.policy, self.text = policy.to(device).eval(), text.to(device)
        self.skills = policy.spec.skills
        self.slot_count = 0 if policy.world is None else policy.world.count
        self._read: tuple[str, Language] | None = None
        self.reset()

    def reset(self, seed: int = 0, time: int = 0) -> None:
        """Starts afresh at step `time`. The same seed and observations give the same actions."""
        self.memory = Memory(self.policy)
        self._generator = torch.Generator().manual_seed(int(seed))
        self._executor = Executor(self.policy.model.execution)
        self._request: tuple[str, str | None, set[int]] | None = None
        self._time = time

    @torch.inference_mode()
    def act(
        self,
        observation: Observation,
        force_skill: str | None = None,
        drop_slots: Iterable[int] = (),
    ) -> Step:
        """The next action. A new instruction or a changed intervention replans at once."""
        self.policy.spec.check(observation)
        request = (observation["instruction"], force_skill, {int(slot) for slot in drop_slots})
        if self.is_due or request != self._request:
            chunk, self._decided = self._plan(observation, *request)
            if request != self._request:
                self._executor.chunks.clear()
            self._executor.add(self._time, chunk)
            self._request = request
        step = replace(
            self._decided,
            action=self.policy.spec.legal(self._executor.action(self._time)),
            averaged_with=tuple(time for time, _ in self._executor.chunks)[:-1],
        )
        self.memory = self.memory.after(observation, step.action)
        self._time += 1
        return step

    def executed(self, action: np.ndarray) -> None:
        """Says that the robot did this in place of the last action, so that tracking follows it."""
        done = (*self.memory.done[:-1], np.array(action))
        self.memory = replace(self.memory, done=done)

    @property
    def is_due(self) -> bool:
        """Whether the running chunk is used up, so that the next `act` will decide anew."""
        return not self._executor.wait(self._time)

    @property
    def needed_cameras(self) -> list[str]:
        """Those whose images matter to the next `act`, unless a new request makes it replan."""
        policy, wait = self.policy, self._executor.wait(self._time)
        if wait < policy.model.execution.history:
            return list(policy.spec.cameras)
        return [policy.spec.scene_camera] if wait == 1 and policy.world else []

    @torch.inference_mode()
    def masks(self, observation: Observation) -> np.ndarray:
        """The slots that a decision on this observation would have. It changes nothing."""
        self.policy.spec.check(observation)
        return self._masks(self.memory.look(observation)[1])

    @torch.inference_mode()
    def check(
        self, instruction: str, force_skill: str | None, drop_slots: Iterable[int]
    ) -> Language:
        """Raises if `act` would refuse these. Returns the instruction as the policy reads it."""
        if force_skill is not None and force_skill not in self.skills:
            raise InputError(
                f"Unknown skill '{force_skill}'. {suggest(str(force_skill), self.skills)}"
            )
        if unknown := set(drop_slots) - set(range(self.slot_count)):
            raise InputError(
                f"Slot {min(unknown)} cannot be dropped: "
                f"this policy has {self.slot_count} slots, counted from 0."
            )
        if self._read is None or self._read[0] != instruction:
            try:
                self._read = instruction, self.text([instruction])
            except TextTooLongError as error:
                raise InputError(str(error)) from None
        return self._read[1]

    def _plan(
        self,
        observation: Observation,
        instruction: str,
        force_skill: str | None,
        drop_slots: set[int],
    ) -> tuple[np.ndarray, Step]:
        language = self.check(instruction, force_skill, drop_slots)
        percept, scene, self.memory = self.memory.look(observation)
        decision = self.policy(
            percept,
            language,
            magnify=self.policy.model.execution.magnify,
            luck=torch.rand(1, self.slot_count, generator=self._generator).to(self.device),
            dropped=self.memory.batch(np.isin(np.arange(self.slot_count), list(drop_slots))),
            forced=None
            if force_skill is None
            else self.memory.batch(self.skills.index(force_skill)),
        )
        chunk = self._best_chunk(percept, decision)
        return chunk, self._explained(chunk, decision, scene)

    def _best_chunk(self, percept: Percept, decision: Decision) -> np.ndarray:
        policy, count = self.policy, self.candidates
        shape = (count, policy.model.head.horizon, policy.spec.action)
        noise = torch.randn(shape, generator=self._generator).to(self.device)
        condition = decision.condition.repeated(count)
        drawn = policy.sample(percept, condition, policy.model.execution.noise * noise)
        chunks = policy.spec.legal(drawn.cpu().numpy())
        if count == 1:
            return chunks[0]
        assert policy.progress is not None
        near = self.memory.batch(chunks[:, : policy.model.world.forecast_steps])[0]
        outcomes = policy.forecast(percept, near, decision.selection)[:, -1]
        return chunks[int(policy.progress(outcomes, decision.task.expand(count, -1)).argmax())]

    def _explained(self, chunk: np.ndarray, decision: Decision, scene: Scene | None) -> Step:
        route, selection = decision.route, decision.selection
        chosen = selection.index[0].tolist() if selection else []
        return Step(
            action=chunk[0],
            skill=self.skills[int(route.index)],
            skill_probs=dict(zip(self.skills, route.logits[0].softmax(-1).tolist(), strict=True)),
            slots=[slot for slot in chosen if slot < self.slot_count],
            slot_scores=selection.scores[0].cpu().numpy() if selection else np.zeros(0, np.float32),
            masks=self._masks(scene),
            planned_at=self._time,
        )

    def _masks(self, scene: Scene | None) -> np.ndarray:
        if scene is None or self.policy.world is None:
            return np.zeros(
                (0, *self.policy.spec.cameras[self.policy.spec.scene_camera]), np.float32
            )
        return self.policy.world.masks(scene)[0].cpu().numpy()

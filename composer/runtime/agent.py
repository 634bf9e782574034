"""Runs a policy step by step: it plans a chunk, hands it out, and says why."""

from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from time import perf_counter

import numpy as np
import torch

from composer.data.images import Size
from composer.policy.model import Policy
from composer.runtime.chunks import Executor
from composer.runtime.dropping import SlotKey, slot_keys
from composer.runtime.memory import Memory, RawObservation
from composer.runtime.planner import Plan, Planner, Request, Step
from perception.text import TextEncoder


class Agent(Planner):
    """A policy in one episode. Each policy step lasts for `action_repeat` of the robot's steps."""

    def __init__(
        self, policy: Policy, text: TextEncoder, device: str = "cpu", candidates: int = 1
    ) -> None:
        super().__init__(policy, text, device, candidates)
        self._background = ThreadPoolExecutor(1)
        self.reset()

    def reset(self, seed: int = 0, time: int = 0, action_repeat: int | None = None) -> None:
        """Starts afresh at step `time`. The same seed and observations give the same actions.

        `action_repeat=1` is for going through recorded frames, each of which is a policy step.
        """
        self.memory = Memory(self.policy)
        self.action_repeat = action_repeat or self.policy.spec.action_repeat
        self._previous: np.ndarray | None = None
        self._generator = torch.Generator().manual_seed(int(seed))
        self._executor = Executor(self.policy.model.execution, self.policy.model.head.horizon)
        self._request: Request | None = None
        self._coming: tuple[int, Future[Plan]] | None = None
        self._time, self._policy_step, self._repeats_left = time, 0, 0

    def act(
        self,
        observation: RawObservation,
        force_skill: str | None = None,
        drop_slots: Iterable[SlotKey] = (),
    ) -> Step:
        """The next action. A new instruction or a changed intervention replans at once.

        Raises a ValueError that names the field, if the observation cannot be right.
        """
        seen = self.policy.spec.checked(observation)
        request = Request(seen["instruction"], force_skill, slot_keys(drop_slots))
        if request != self._request or not self._repeats_left:
            self.require_state(seen["state"])
            sizes = {name: np.shape(observation["images"][name])[:2] for name in seen["images"]}
            stalled = self._prepare(seen, request, sizes)
            wanted, held = self._executor.action(self._policy_step), self.latest.step.held
            (action,), (was_cut,) = self.limited(wanted[None], seen["state"], self._previous, held)
            self._previous = action
            self._step = replace(
                self.latest.step,
                action=action,
                limited=tuple(np.flatnonzero(was_cut).tolist()),
                averaged_with=self._executor.earlier_steps,
                stalled=stalled,
            )
            self.memory = self.memory.after(seen, self._step.action)
            self._policy_step, self._repeats_left = self._policy_step + 1, self.action_repeat
        else:
            self._step = replace(self._step, stalled=0.0)
        self._time, self._repeats_left = self._time + 1, self._repeats_left - 1
        return replace(self._step, action=self._step.action.copy())

    def executed(self, action: np.ndarray) -> None:
        """Says that the robot did this in place of the last action, for tracking and limits."""
        self._previous = np.array(action)
        executed = (*self.memory.executed[:-1], self._previous)
        self.memory = replace(self.memory, executed=executed)

    @property
    def is_due(self) -> bool:
        """Whether the next `act` will look, and decide anew."""
        return not self._repeats_left and not self._policy_steps_to_look

    @property
    def needed_cameras(self) -> list[str]:
        """Those whose images matter to the next `act`, unless a new request makes it replan."""
        policy, settings = self.policy, self.policy.model.execution
        policy_steps = self._policy_steps_to_look
        if self._repeats_left:
            return []
        if policy_steps < settings.history:
            return list(policy.spec.cameras)
        return list(policy.vision.slot_cameras) if policy_steps == 1 and settings.glance else []

    @torch.inference_mode()
    def masks(self, observation: RawObservation) -> np.ndarray:
        """The slots that a decision on this observation would have. It changes nothing."""
        spec = self.policy.spec
        return self.masks_of(self.memory.look(spec.checked(observation))[1])[spec.scene_camera]

    @property
    def _policy_steps_to_look(self) -> int:
        if self._coming:
            return self._coming[0] + self._executor.period - self._policy_step
        return self._executor.wait(self._policy_step)

    def _prepare(self, seen: RawObservation, request: Request, sizes: dict[str, Size]) -> float:
        """Makes sure that a chunk covers this step. Returns the seconds that it was late."""
        settings, stalled = self.policy.model.execution, 0.0
        is_new = request != self._request
        if self._coming and (is_new or self._policy_step == self._coming[0] + settings.delay):
            (policy_step, coming), started = self._coming, perf_counter()
            if not coming.done():
                wait([coming])
                stalled = 0.0 if is_new else perf_counter() - started
            # Should it have failed, the next step starts afresh.
            asked, self._request, self._coming = self._request, None, None
            self._take(coming.result(), policy_step, sizes)
            self._request = asked
        if not (is_new or self._policy_steps_to_look <= 0):
            return stalled
        is_same_task = self._request and self._request.instruction == request.instruction
        memory = self.memory if is_same_task else self.memory.for_new_instruction()
        # A slot often loses its name while the gripper covers it, and must not come back then.
        dropped = request.drop_slots.union(() if is_new else self.latest.step.dropped_slots)
        job = (memory, seen, request._replace(drop_slots=dropped), self._generator, self._time)
        if is_new or not settings.delay:
            plan = self.plan(*job)
            if is_new:
                self._executor.chunks.clear()
            self._take(plan, self._policy_step, sizes)
            self._request = request
        else:
            running = (
                (self._executor.rest(self._policy_step), settings.delay) if settings.join else None
            )
            self._coming = self._policy_step, self._background.submit(self.plan, *job, running)
        return stalled

    def _take(self, plan: Plan, policy_step: int, sizes: dict[str, Size]) -> None:
        """`policy_step` is that of the plan's look, and of its chunk's first action."""
        masks = replace(plan.step.camera_masks, sizes=sizes)
        self.latest = plan._replace(step=replace(plan.step, camera_masks=masks))
        self._executor.add(policy_step, plan.chunk, plan.step.planned_at)
        self.memory = self.memory.with_look(plan.memory, self._policy_step - policy_step)

"""Runs a policy step by step: it plans a chunk, hands it out, and says why."""

from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from time import perf_counter

import numpy as np
import torch

from composer.execution import Executor
from composer.images import Size
from composer.memory import Memory, Observation
from composer.planning import Plan, Planner, Request, Step
from composer.policy import Policy
from perception.text import TextEncoder


class Agent(Planner):
    """It counts the robot's steps, and beats: the `hold` steps for which one action lasts."""

    def __init__(
        self, policy: Policy, text: TextEncoder, device: str = "cpu", candidates: int = 1
    ) -> None:
        super().__init__(policy, text, device, candidates)
        self._background = ThreadPoolExecutor(1)
        self.reset()

    def reset(self, seed: int = 0, time: int = 0, hold: int | None = None) -> None:
        """Starts afresh at step `time`. The same seed and observations give the same actions.

        `hold=1` is for going through recorded frames, each of which is a whole beat.
        """
        self.memory, self.hold = Memory(self.policy), hold or self.policy.spec.hold
        self._generator = torch.Generator().manual_seed(int(seed))
        self._executor = Executor(self.policy.model.execution)
        self._request: Request | None = None
        self._coming: tuple[int, Future[Plan]] | None = None
        self._time, self._beat, self._held = time, 0, 0

    def act(
        self,
        observation: Observation,
        force_skill: str | None = None,
        drop_slots: Iterable[int] = (),
    ) -> Step:
        """The next action. A new instruction or a changed intervention replans at once."""
        seen = self.policy.spec.checked(observation)
        request = Request(seen["instruction"], force_skill, frozenset(map(int, drop_slots)))
        if request != self._request or not self._held:
            sizes = {name: np.shape(observation["images"][name])[:2] for name in seen["images"]}
            stalled = self._prepare(seen, request, sizes)
            self._step = replace(
                self.latest.step,
                action=self.policy.spec.legal(self._executor.action(self._beat)),
                averaged_with=self._executor.earlier_steps,
                stalled=stalled,
            )
            self.memory = self.memory.after(seen, self._step.action)
            self._beat, self._held = self._beat + 1, self.hold
        else:
            self._step = replace(self._step, stalled=0.0)
        self._time, self._held = self._time + 1, self._held - 1
        return replace(self._step, action=self._step.action.copy())

    def executed(self, action: np.ndarray) -> None:
        """Says that the robot did this in place of the last action, so that tracking follows it."""
        done = (*self.memory.done[:-1], np.array(action))
        self.memory = replace(self.memory, done=done)

    @property
    def is_due(self) -> bool:
        """Whether the next `act` will look, and decide anew."""
        return not self._held and not self._beats_to_look

    @property
    def needed_cameras(self) -> list[str]:
        """Those whose images matter to the next `act`, unless a new request makes it replan."""
        policy, settings, beats = self.policy, self.policy.model.execution, self._beats_to_look
        if self._held:
            return []
        if beats < settings.history:
            return list(policy.spec.cameras)
        return list(policy.slot_cameras) if beats == 1 and settings.glance else []

    @torch.inference_mode()
    def masks(self, observation: Observation) -> np.ndarray:
        """The slots that a decision on this observation would have. It changes nothing."""
        spec = self.policy.spec
        return self.masks_of(self.memory.look(spec.checked(observation))[1])[spec.scene_camera]

    @property
    def _beats_to_look(self) -> int:
        if self._coming:
            return self._coming[0] + self._executor.period - self._beat
        return self._executor.wait(self._beat)

    def _prepare(self, seen: Observation, request: Request, sizes: dict[str, Size]) -> float:
        """Sees to it that a chunk covers this beat. Returns the seconds that one was late."""
        settings, stalled = self.policy.model.execution, 0.0
        is_new = request != self._request
        if self._coming and (is_new or self._beat == self._coming[0] + settings.delay):
            (beat, coming), started = self._coming, perf_counter()
            if not coming.done():
                wait([coming])
                stalled = 0.0 if is_new else perf_counter() - started
            # Should it have failed, the next step starts afresh.
            asked, self._request, self._coming = self._request, None, None
            self._take(coming.result(), beat, sizes)
            self._request = asked
        if not (is_new or self._beats_to_look <= 0):
            return stalled
        job = (self.memory, seen, request, self._generator, self._time)
        if is_new or not settings.delay:
            plan = self.plan(*job)
            if is_new:
                self._executor.chunks.clear()
            self._take(plan, self._beat, sizes)
            self._request = request
        else:
            running = (self._executor.rest(self._beat), settings.delay) if settings.join else None
            self._coming = self._beat, self._background.submit(self.plan, *job, running)
        return stalled

    def _take(self, plan: Plan, beat: int, sizes: dict[str, Size]) -> None:
        """`beat` is that of the plan's look, and of its chunk's first action."""
        masks = replace(plan.step.camera_masks, sizes=sizes)
        self.latest = plan._replace(step=replace(plan.step, camera_masks=masks))
        self._executor.add(beat, plan.chunk, plan.step.planned_at)
        self.memory = self.memory.with_look(plan.memory, self._beat - beat)

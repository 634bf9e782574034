"""One episode on a robot: it acts, watches its own pace, and leaves a trace."""

import math
import shlex
from pathlib import Path
from statistics import median
from time import perf_counter

import numpy as np

from composer.robot.recording import Conditions, write_recording
from composer.runtime.agent import Agent
from composer.runtime.memory import RawObservation
from composer.system.console import console
from composer.system.errors import InputError
from composer.trace.spool import Spool
from composer.trace.trace import DEFAULT_FPS, Intervention, Trace

LONGEST_TRACE = 300
"""In seconds. A loop without episodes would otherwise fill the disk with its frames."""
STEPS_TO_JUDGE = 6
"""The loop's rate is judged on this many steps after the first, which waits for a decision."""
TOO_FAST, TOO_SLOW = 1.25, 0.9
"""Shares of the demonstrations' rate."""


class Episode:
    def __init__(self, agent: Agent, conditions: Conditions, stem: Path | None) -> None:
        """The trace's files are named by `stem`. Without one, none is kept."""
        agent.reset(conditions.seed)
        self.agent, self.conditions, self.stem = agent, conditions, stem
        self.fps = agent.policy.spec.robot_fps
        # Moving a full spool from memory to disk would take several steps of the loop.
        self.trace = Trace(agent, {}, spool=Spool(bytes_in_memory=1))
        self._traced_steps = round(LONGEST_TRACE * (self.fps or DEFAULT_FPS)) if stem else 0
        self._starts: list[float] = []
        self._looks: list[int] = []
        self._late_steps, self._slowest_decision, self._held = 0, 0.0, ""

    def act(self, observation: RawObservation) -> np.ndarray:
        agent, time = self.agent, len(self._starts)
        self._starts.append(started := perf_counter())
        try:
            seen = agent.policy.spec.checked(observation)  # Images are shrunk only this once.
            if time < self._traced_steps:
                self._looks += [time] * agent.is_due
                step = self.trace.act(seen, Intervention())
            else:
                step = agent.act(seen)
        except ValueError as error:
            self.conditions = self.conditions.model_copy(update={"refused": str(error)})
            raise
        if step.held and step.held != self._held:
            console.print(f"Holding still from step {time}: {step.held}.")
        self._held = step.held
        if step.planned_at and self.fps:  # The robot is at rest during the first decision.
            self._late_steps += perf_counter() - started > 1 / self.fps
            self._slowest_decision = max(self._slowest_decision, agent.latest.seconds)
        return step.action

    def require_rate(self) -> None:
        """Call after each step. A loop that runs too fast would move the robot too fast."""
        if self.fps and len(self._starts) == STEPS_TO_JUDGE + 2:
            rate = 1 / median(np.diff(self._starts[1:]))
            if rate > TOO_FAST * self.fps:
                raise InputError(
                    f"The loop runs at {rate:.0f} steps a second, and this policy learned at "
                    f"{self.fps:g}, so the robot would move too fast. Pass --fps={self.fps:g}."
                )

    def finish(self, is_real_time: bool) -> None:
        if is_real_time:
            for remark in self.remarks():
                console.print(remark)
        if not (self.stem and self.trace.moments):
            return
        write_recording(self.trace, self.conditions, self._looks, self.stem)
        words = ["python", "-m", "composer.explain", self.conditions.policy]
        words += ["--trace", str(self.stem.with_suffix(".jsonl"))]
        part = f" of the first {LONGEST_TRACE} s" * (len(self._starts) > self._traced_steps)
        console.print(f"Trace{part}: {shlex.join(words)}")

    def remarks(self) -> list[str]:
        """On how well the loop and the policy kept the demonstrations' rate."""
        if not self.fps or (steps := len(self._starts)) < STEPS_TO_JUDGE + 2:
            return []
        remarks, rate = [], (steps - 2) / (self._starts[-1] - self._starts[1])
        if rate < TOO_SLOW * self.fps:
            remarks.append(
                f"The loop ran at {rate:.1f} steps a second, and this policy learned at "
                f"{self.fps:g}."
            )
        if self._late_steps:
            model = self.agent.policy.model
            needed = math.ceil(self._slowest_decision * self.fps / self.agent.action_repeat)
            most = min(model.execution.execute, model.head.horizon // 2)
            can_help = model.execution.ensemble is None and model.execution.delay < needed <= most
            remarks.append(
                f"The robot waited for the policy in {self._late_steps} of {steps} steps. "
                f"The slowest decision took {1000 * self._slowest_decision:.0f} ms. "
                + (
                    f"Override execution.delay={needed}, so that it moves on meanwhile."
                    if can_help
                    else "Close other programs, use a GPU, or choose a quicker head."
                )
            )
        return remarks

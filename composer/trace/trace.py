"""All that a policy saw and chose in one episode, and its files: JSON Lines and one `.npz`."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from composer.runtime.agent import Agent
from composer.runtime.memory import Memory, RawObservation
from composer.runtime.planner import Step
from composer.system.arrays import write_arrays

FORMAT = 1


@dataclass(frozen=True)
class Intervention:
    """What to do differently, from one step of an episode to its end."""

    force_skill: str | None = None
    drop_slots: tuple[int, ...] = ()
    instruction: str | None = None
    from_step: int = 0


class Moment(NamedTuple):
    observation: RawObservation
    """With the instruction that the policy got, and in a recording the action that followed."""
    step: Step
    intervention: Intervention
    memory: Memory
    seconds: float
    """That the decision behind this step took."""


@dataclass
class Trace:
    agent: Agent
    about: dict[str, Any]
    """Facts that hold for the whole episode, such as its outcome."""
    moments: list[Moment] = field(default_factory=list)
    action_repeat: int = 1

    def act(self, observation: RawObservation, intervention: Intervention) -> Step:
        """Lets the agent act, under the intervention if that has begun, and notes it down."""
        if len(self.moments) < intervention.from_step:
            intervention = Intervention()
        if intervention.instruction is not None:
            observation = {**observation, "instruction": intervention.instruction}
        agent, seen = self.agent, self.agent.policy.spec.checked(observation)["images"]
        # Large images would fill the memory, and the policy sees no more of them than this.
        small = {c: im for c, im in seen.items() if im.shape != np.shape(observation["images"][c])}
        observation = {**observation, "images": {**observation["images"], **small}}
        step = agent.act(observation, intervention.force_skill, intervention.drop_slots)
        self.moments.append(
            Moment(observation, step, intervention, agent.memory, agent.latest.seconds)
        )
        self.action_repeat = agent.action_repeat
        return step

    @property
    def steps(self) -> list[Step]:
        return [moment.step for moment in self.moments]

    @property
    def takeovers(self) -> dict[int, int]:
        """For the step of each decision, the step that it first acted in: later, under a delay."""
        first: dict[int, int] = {}
        for time, step in enumerate(self.steps):
            first.setdefault(step.planned_at, time)
        return first

    @property
    def outcome(self) -> str:
        if "success" not in self.about:
            return "recorded episode"
        word = "success" if self.about["success"] else "failure"
        retasked = self.moments[-1].intervention.instruction is not None
        return f"{word} at the episode's own task" if retasked else word

    def scene(self, time: int, camera: str | None = None) -> np.ndarray:
        """By default the first camera's image."""
        images = self.moments[time].observation["images"]
        return images[self.agent.policy.spec.scene_camera if camera is None else camera]

    def lines(self) -> list[dict[str, Any]]:
        lines = []
        for time, (observation, step, intervention, *_) in enumerate(self.moments):
            line = {
                "step": time,
                "planned_at": step.planned_at,
                "instruction": observation["instruction"],
                "state": np.asarray(observation["state"]).tolist(),
                "skill": step.skill,
                "skill_probs": step.skill_probs,
                "slots": step.slots,
                "slot_scores": step.slot_scores.tolist(),
                "slot_names": step.slot_names,
                "action": step.action.tolist(),
                "forced": intervention.force_skill is not None,
                "dropped_slots": list(intervention.drop_slots),
            }
            if step.averaged_with:
                line["averaged_with"] = list(step.averaged_with)
            if "action" in observation:
                line["demonstrated_action"] = observation["action"].tolist()
            lines.append(line)
        return lines

    def save(self, stem: Path) -> None:
        stem.parent.mkdir(parents=True, exist_ok=True)
        stem.with_suffix(".jsonl").write_text(
            "".join(json.dumps(line) + "\n" for line in self.lines())
        )
        policy = self.agent.policy
        own = self.agent.slot_count // max(len(policy.vision.slot_cameras), 1)
        arrays: dict[str, Any] = {
            "format": FORMAT,
            "planned_at": list(self.takeovers),
            "slot_cameras": np.repeat(np.array(policy.vision.slot_cameras, str), own),
        }
        # Readers of format 1 index `masks` by any chosen slot, so it alone has a row for each.
        arrays["images"], arrays["masks"] = self._seen(
            policy.spec.scene_camera, self.agent.slot_count
        )
        for camera in policy.vision.slot_cameras[1:]:
            arrays[f"images.{camera}"], arrays[f"masks.{camera}"] = self._seen(camera, own)
        write_arrays(stem.with_suffix(".npz"), **arrays)

    def _seen(self, camera: str, rows: int) -> tuple[np.ndarray, np.ndarray]:
        """At each decision, the camera's image, and `rows` masks that begin with its own slots'."""
        takeovers = self.takeovers
        images = np.stack([self.scene(time, camera) for time in takeovers])
        masks = np.zeros((len(images), rows, *images.shape[1:3]), np.uint8)
        for decision, time in zip(masks, takeovers.values(), strict=True):
            own = self.moments[time].step.camera_masks.own[camera]
            decision[: len(own)] = np.rint(255 * own)
        return images, masks

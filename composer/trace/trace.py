"""A trace: what a policy saw and chose in one episode. It is saved as JSON Lines and an `.npz`."""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from composer.data.images import resized, within
from composer.policy.observation import Observation
from composer.runtime.agent import Agent
from composer.runtime.dropping import SlotKey
from composer.runtime.memory import Memory, RawObservation
from composer.runtime.planner import Step
from composer.system.arrays import ByteRows, write_arrays
from composer.trace.spool import Spool

FORMAT = 1
DEFAULT_FPS = 10
"""The rate at which the video and the page play a trace whose data has no frame rate."""
UNUSED_CAMERA_SIDE = 224
"""The longest side at which a trace keeps the images of a camera that the policy does not use."""


@dataclass(frozen=True)
class Intervention:
    """What to do differently, from one step of an episode to its end."""

    force_skill: str | None = None
    drop_slots: tuple[SlotKey, ...] = ()
    instruction: str | None = None
    from_step: int = 0
    earlier_instruction: str | None = None
    """Replaces the episode's own before that step."""


class Moment(NamedTuple):
    """One step of a trace."""

    observation: RawObservation
    """With the instruction that the policy got, and in a recording the action that followed."""
    step: Step
    intervention: Intervention
    look: Mapping[str, np.ndarray]
    """The tracked slots and the state at the step's decision, from which a forecast starts."""
    seconds: float
    """How long the decision behind this step took."""
    chunk: np.ndarray
    """All the actions that the decision predicted, from its own step on."""


@dataclass
class Trace:
    agent: Agent
    about: dict[str, Any]
    """Facts that hold for the whole episode, such as its outcome."""
    moments: list[Moment] = field(default_factory=list)
    action_repeat: int = 1
    spool: Spool = field(default_factory=Spool, repr=False)
    every_frame: bool = True
    """Whether each step has images of its own. A slow simulator repeats them between decisions."""
    rewards: list[float] = field(default_factory=list)
    """What each step earned, if it was played in an environment."""

    def act(self, observation: RawObservation, intervention: Intervention) -> Step:
        """Lets the agent act, under the intervention if that has begun, and records the step."""
        if len(self.moments) < intervention.from_step:
            intervention = Intervention(instruction=intervention.earlier_instruction)
        if intervention.instruction is not None:
            observation = {**observation, "instruction": intervention.instruction}
        agent = self.agent
        step = agent.act(observation, intervention.force_skill, intervention.drop_slots)
        last = self.moments[-1] if self.moments else None
        if last and last.step.planned_at == step.planned_at:
            masks, scores, look = last.step.camera_masks, last.step.slot_scores, last.look
        else:
            masks, scores = self.spool.add_masks(step.camera_masks), step.slot_scores.copy()
            look = self.spool.add(_arrays_of(agent.memory.last_look))
        kept = replace(step, camera_masks=masks, slot_scores=scores)
        seconds, chunk = agent.latest.seconds, agent.latest.chunk
        self.moments.append(
            Moment(self._kept(observation), kept, intervention, look, seconds, chunk)
        )
        self.action_repeat = agent.action_repeat
        return step

    def _kept(self, observation: RawObservation) -> RawObservation:
        """A copy whose images are in the spool, at the size at which the policy saw them."""
        seen, images = self.agent.policy.spec.checked(observation), {}
        for camera, given in observation.get("images", {}).items():
            if camera in seen["images"]:
                images[camera] = seen["images"][camera]
            elif (image := np.asarray(given)).dtype == np.uint8 and image.shape[2:] == (3,):
                images[camera] = resized(image, within(image.shape[:2], UNUSED_CAMERA_SIDE))
        demonstrated = (
            {"action": np.array(observation["action"])} if "action" in observation else {}
        )
        return {**seen, **demonstrated, "images": self.spool.add(images)}

    @property
    def fps(self) -> float | None:
        """Steps a second, if the data had a frame rate. A repeated action takes several steps."""
        fps = self.agent.policy.spec.fps
        return fps and fps * self.action_repeat

    @property
    def action_names(self) -> list[str]:
        """The data's names for the action's columns, or else their numbers."""
        spec = self.agent.policy.spec
        return spec.action_names or _numbered(spec.action)

    @property
    def state_names(self) -> list[str]:
        spec = self.agent.policy.spec
        return spec.state_names or _numbered(spec.state)

    @property
    def action_spans(self) -> np.ndarray:
        """The range of each action column in the demonstrations."""
        return 2 * self.agent.policy.action_normalizer.half_range.cpu().numpy()

    @property
    def is_recorded(self) -> bool:
        """Whether the frames are a demonstration's, which the policy's actions did not change."""
        return "action" in self.moments[0].observation

    @property
    def overruled(self) -> tuple[int, str] | None:
        """The step from which an intervention held, if any, and those words for a chart."""
        if (last := self.moments[-1].intervention) == Intervention():
            return None
        word = "changed" if last.force_skill is None else "forced"
        return last.from_step, f"{word} from step {last.from_step}"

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
            return self.about.get("outcome", "recorded episode")
        word = "success" if self.about["success"] else "failure"
        retasked = self.moments[-1].intervention.instruction is not None
        return f"{word} at the episode's own task" if retasked else word

    def is_rendered(self, time: int) -> bool:
        return self.every_frame or time in self.takeovers

    def scene(self, time: int, camera: str | None = None) -> np.ndarray:
        """By default the first camera's image."""
        images = self.moments[time].observation["images"]
        return images[self.agent.policy.spec.scene_camera if camera is None else camera]

    def forecast(self, time: int, actions: np.ndarray) -> np.ndarray:
        """As `Memory.forecast`, from the decision behind the step `time`."""
        policy, look = self.agent.policy, self.moments[time].look
        parts: Any = {name: torch.tensor(look[name], device=policy.device) for name in look}
        return Memory(policy, last_look=Observation(images={}, **parts)).forecast(actions)

    def lines(self) -> list[dict[str, Any]]:
        """The lines of the `.jsonl` file."""
        return list(self._lines())

    def save(self, stem: Path) -> None:
        stem.parent.mkdir(parents=True, exist_ok=True)
        with stem.with_suffix(".jsonl").open("w", encoding="utf-8") as file:
            file.writelines(json.dumps(line) + "\n" for line in self._lines())
        policy, slots = self.agent.policy, self.agent.slot_count
        spec, own = policy.spec, slots // max(len(policy.vision.slot_cameras), 1)
        arrays: dict[str, Any] = {
            "format": FORMAT,
            "planned_at": list(self.takeovers),
            "slot_cameras": np.repeat(np.array(policy.vision.slot_cameras, str), own),
            "state_names": np.array(spec.state_names, str),
            "action_names": np.array(spec.action_names, str),
            "limited": [[c in step.limited for c in range(spec.action)] for step in self.steps],
            "held": [bool(step.held) for step in self.steps],
        }
        if self.fps:
            arrays["fps"] = self.fps
        # Readers of format 1 index `masks` by any chosen slot, so it alone has a row for each.
        arrays["images"], arrays["masks"] = self._seen(spec.scene_camera, slots)
        for camera in policy.vision.slot_cameras[1:]:
            arrays[f"images.{camera}"], arrays[f"masks.{camera}"] = self._seen(camera, own)
        write_arrays(stem.with_suffix(".npz"), **arrays)

    def _lines(self) -> Iterator[dict[str, Any]]:
        spec, names = self.agent.policy.spec, self.action_names
        for time, (observation, step, intervention, *_) in enumerate(self.moments):
            line = {
                "step": time,
                "planned_at": step.planned_at,
                "instruction": observation["instruction"],
                "state": observation["state"].tolist(),
                "skill": step.skill,
                "skill_probs": step.skill_probs,
                "slots": step.slots,
                "slot_scores": step.slot_scores.tolist(),
                "slot_names": step.slot_names,
                "action": step.action.tolist(),
                "limited": [int(column) for column in step.limited],
                "limited_names": [names[column] for column in step.limited],
                "held": step.held,
                "forced": intervention.force_skill is not None,
                "dropped_slots": list(step.dropped_slots),
            }
            if not time:
                line["fps"] = self.fps
                line["state_names"], line["action_names"] = spec.state_names, spec.action_names
            if time < len(self.rewards) and math.isfinite(self.rewards[time]):
                line["reward"] = self.rewards[time]
            if step.value is not None:
                line["value"] = step.value
            if step.averaged_with:
                line["averaged_with"] = list(step.averaged_with)
            if "action" in observation:
                line["demonstrated_action"] = observation["action"].tolist()
            yield line

    def _seen(self, camera: str, rows: int) -> tuple[ByteRows, ByteRows]:
        """At each decision, the camera's image, and `rows` masks that begin with its own slots'."""
        takeovers = self.takeovers
        size = self.agent.policy.spec.cameras.get(camera, (0, 0))

        def masks(time: int) -> np.ndarray:
            own = self.moments[time].step.camera_masks.own[camera]
            levels = np.zeros((rows, *size), np.uint8)
            levels[: len(own)] = np.rint(255 * own)
            return levels

        looks, firsts = (takeovers, takeovers.values()) if camera else ((), ())
        return (
            ByteRows((len(takeovers), *size, 3), (self.scene(time, camera) for time in looks)),
            ByteRows((len(takeovers), rows, *size), map(masks, firsts)),
        )


def _numbered(columns: int) -> list[str]:
    return [f"column {column}" for column in range(columns)]


def _arrays_of(look: Observation | None) -> dict[str, np.ndarray]:
    """Its plain tensors, which leaves out the images and the history."""
    parts = {} if look is None else look._asdict()
    return {name: part.cpu().numpy() for name, part in parts.items() if torch.is_tensor(part)}

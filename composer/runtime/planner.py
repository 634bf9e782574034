"""One decision: from an observation to a chunk of actions, with the reasons for it."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import lru_cache
from time import perf_counter
from typing import NamedTuple

import numpy as np
import torch

from composer.policy.model import Decision, Policy
from composer.policy.observation import Observation
from composer.policy.slot_vision import SlotVision
from composer.policy.vision import SlotControls
from composer.recipe.schema import PLANNING_NEEDS
from composer.runtime.cuda_graphs import GraphedSampler
from composer.runtime.dropping import SlotKey, numbers_of, require_slots
from composer.runtime.guard import Guard, Watch
from composer.runtime.limits import ActionLimits
from composer.runtime.masks import Masks
from composer.runtime.memory import Memory, RawObservation
from composer.runtime.packing import pack_large_layers
from composer.system.devices import device_named
from composer.system.errors import InputError, suggest
from perception.names import UNNAMED
from perception.text import Language, TextEncoder
from perception.world_model import Scene
from skills.heads.joining import Join

INSTRUCTIONS_KEPT = 256


@dataclass(frozen=True)
class Step:
    action: np.ndarray
    """In the dataset's own units."""
    skill: str
    skill_probs: dict[str, float]
    slots: list[int]
    """The chosen slots, each camera's best first. Nothing else of it reached the head."""
    slot_scores: np.ndarray
    slot_names: list[str]
    """For each slot what it shows, or "" where nothing supports a name."""
    camera_masks: Masks
    """As `masks`, for each camera that gives slots. A slot has pixels in one of them."""
    planned_at: int
    """The step whose observation led to this action, and to all of the above."""
    averaged_with: tuple[int, ...] = ()
    """Under temporal ensembling, the earlier decisions that also have a share in this action."""
    stalled: float = 0.0
    """With `execution.delay`, the seconds for which this step waited for a chunk that was late."""
    limited: tuple[int, ...] = ()
    """The action's columns that were cut back to the demonstrated range or step size."""
    held: str = ""
    """Why the robot is held still in place of following the head, or "" if it is not."""
    dropped_slots: tuple[int, ...] = ()
    """The slots that `drop_slots` kept from being chosen."""
    value: float | None = None
    """The discounted reward that the decision expected, if the policy has learned from rewards."""

    @property
    def masks(self) -> np.ndarray:
        """Slots x height x width, from 0 to 1, in the first camera."""
        return next(iter(self.camera_masks.values()), np.zeros((0, 0, 0), np.float32))


class Request(NamedTuple):
    """What is asked of the policy, beside the images and the state."""

    instruction: str
    force_skill: str | None = None
    drop_slots: frozenset[SlotKey] = frozenset()


class Plan(NamedTuple):
    chunk: np.ndarray
    """As the head drew it. It must pass through `Planner.limited` before a robot gets it."""
    step: Step
    memory: Memory
    """After the look."""
    seconds: float
    inputs: Observation
    """What the policy was given."""
    picks: torch.Tensor
    """`Selection.index` for those."""


class Planner:
    """It keeps nothing of an episode, so any number of them can share one, from any thread."""

    exploration = 0.0
    """For learning from rewards: the deviation of a random offset to each normalised chunk.
    With any, the skill too is drawn at random, by the router's probabilities."""

    def __init__(
        self, policy: Policy, text: TextEncoder, device: str = "cpu", candidates: int = 1
    ) -> None:
        """With several `candidates`, it takes the chunk whose forecast shows the most progress."""
        if candidates < 1 or (candidates > 1 and not policy.spec.can_plan):
            raise InputError(f"This policy cannot plan over {candidates} chunks: {PLANNING_NEEDS}.")
        self.device, self.candidates = device_named(device), candidates
        self.policy, self.text = policy.to(self.device).eval(), text.to(self.device)
        pack_large_layers(policy)
        can_replay = self.device.type == "cuda" and policy.model.head.can_replay
        self._sampler = GraphedSampler(policy.head) if can_replay else None
        self.guard = Guard(policy)
        self.limits = ActionLimits(policy.spec, policy.model.execution.margin)
        self.skills = policy.spec.skills
        self.slot_count = policy.vision.slot_count
        self._read = lru_cache(INSTRUCTIONS_KEPT)(lambda instruction: self.text([instruction]))

    @torch.no_grad()
    def check(
        self, instruction: str, force_skill: str | None = None, drop_slots: Collection[SlotKey] = ()
    ) -> Language:
        """Raises if a plan would refuse these. Returns the instruction as the policy reads it."""
        if force_skill is not None and force_skill not in self.skills:
            raise InputError(
                f"Unknown skill '{force_skill}'. {suggest(str(force_skill), self.skills)}"
            )
        require_slots(drop_slots, self.slot_count, self.policy.spec.names)
        return self._read("" if self.policy.spec.ignores_instructions else instruction)

    def plan(
        self,
        memory: Memory,
        observation: RawObservation,
        request: Request,
        generator: torch.Generator,
        time: int = 0,
        running: tuple[np.ndarray, int] | None = None,
        guarded: bool = True,
    ) -> Plan:
        """`observation` is checked. `running` is the rest of a chunk, and how much is committed.

        Unless it is `guarded`, it takes cameras and states that a robot's policy would refuse.
        """
        started, language = perf_counter(), self.check(*request)
        prefix = running and Join(memory.batch(running[0]).float(), running[1])
        forced = None if request.force_skill is None else self.skills.index(request.force_skill)
        # Real-time chunking takes a gradient, which inference mode would forbid.
        with torch.no_grad() if prefix else torch.inference_mode():
            watch, steps = memory.watch or self.guard.new_watch(), len(memory.executed)
            if guarded:
                watch = self._checked(observation, watch)
            inputs, scene, memory = memory.look(observation)
            names = self._names(scene)
            dropped = numbers_of(request.drop_slots, names)
            controls = SlotControls(
                noise=torch.rand(1, self.slot_count, generator=generator).to(self.device),
                dropped=memory.batch(np.isin(np.arange(self.slot_count), dropped)),
                magnify=self.policy.model.execution.magnify,
            )
            skill = None if forced is None else memory.batch(forced)
            decision = self.policy(inputs, language, controls, skill)
            if self.exploration and forced is None:
                decision = _with_drawn_skill(decision, generator)
            chunk = self._best_chunk(memory, inputs, decision, generator, prefix)
            scores = decision.selection.scores[0].cpu()
            reason, watch = self.guard.reason_to_hold(language, scores, watch, torch.tensor(steps))
            # An intervention is there to show what the head does, so it overrides a hold.
            is_intervention = forced is not None or request.drop_slots
            held = "" if is_intervention else self.guard.in_words(int(reason))
            step = self._explained(chunk, decision, scene, names, time)
            step = replace(step, held=held, dropped_slots=dropped)
        memory, picks = replace(memory, watch=watch), decision.selection.index[0]
        return Plan(chunk, step, memory, perf_counter() - started, inputs, picks)

    @torch.inference_mode()
    def limited(
        self, actions: np.ndarray, state: np.ndarray, previous: np.ndarray | None, held: str
    ) -> tuple[np.ndarray, np.ndarray]:
        """The actions that the robot gets after `previous`, and where a limit cut them back."""
        tensors = map(_tensor, (actions, state, actions[0] if previous is None else previous))
        flags = torch.tensor([previous is not None, bool(held)])
        executed, was_cut = self.limits(*tensors, *flags)
        return executed.numpy(), was_cut.numpy()

    def lead(self, action: np.ndarray, state: np.ndarray) -> float:
        return float(self.limits.share_of_lead(_tensor(action), _tensor(state)))

    def require_state(self, state: np.ndarray) -> None:
        self.guard.require_state(_tensor(state))

    def masks_of(self, scene: Scene) -> Masks:
        """A policy without slots has its first camera here, with no masks."""
        spec, vision = self.policy.spec, self.policy.vision

        @torch.inference_mode()
        def draw() -> dict[str, np.ndarray]:
            first = list(spec.cameras.items())[:1]
            empty = {camera: np.zeros((0, *size), np.float32) for camera, size in first}
            return empty | {c: masks[0].cpu().numpy() for c, masks in vision.masks(scene).items()}

        return Masks(draw, spec.cameras)

    def _checked(self, observation: RawObservation, watch: Watch) -> Watch:
        """Raises a `Refusal` if a camera or the state cannot be right."""
        self.require_state(observation["state"])
        images = {name: torch.from_numpy(image) for name, image in observation["images"].items()}
        state = _tensor(observation["state"])
        return self.guard.require_cameras(images, state, watch)

    def _best_chunk(
        self,
        memory: Memory,
        inputs: Observation,
        decision: Decision,
        generator: torch.Generator,
        prefix: Join | None,
    ) -> np.ndarray:
        policy, count = self.policy, self.candidates
        shape = (count, policy.model.head.horizon, policy.spec.action)
        noise = policy.model.execution.noise * torch.randn(shape, generator=generator)
        if prefix and count == 1:
            # Noise chooses among the ways to go, and the prefix has chosen. More only adds error.
            noise = torch.zeros_like(noise)
        condition = decision.condition.repeated(count)
        drawn = policy.sample(inputs, condition, noise.to(self.device), prefix, self._sampler)
        if self.exploration:
            offset = self.exploration * torch.randn(policy.spec.action, generator=generator)
            drawn = drawn + offset.to(self.device) * policy.chunk_normalizer.half_range
        if not drawn.isfinite().all():
            raise ValueError("The 'state' is so far from the data's that no action comes of it.")
        chunks = self.limits.legal(drawn.cpu()).numpy()
        if count == 1:
            return chunks[0]
        assert isinstance(policy.vision, SlotVision)
        near = memory.batch(chunks[:, : policy.model.world.forecast_steps])[0]
        outcomes = policy.forecast(inputs, near, decision.selection)[:, -1]
        progress = policy.vision.progress(outcomes, decision.task.expand(count, -1))
        return chunks[int(progress.argmax())]

    def _names(self, scene: Scene) -> list[str]:
        indices = self.policy.vision.names(scene.slots)[0].tolist()
        return ["" if index == UNNAMED else self.policy.spec.names[index] for index in indices]

    def _explained(
        self, chunk: np.ndarray, decision: Decision, scene: Scene, names: list[str], time: int
    ) -> Step:
        route, selection, critic = decision.route, decision.selection, self.policy.critic
        chosen = selection.index[0].tolist()
        return Step(
            action=chunk[0],
            skill=self.skills[int(route.index)],
            skill_probs=dict(zip(self.skills, route.logits[0].softmax(-1).tolist(), strict=True)),
            slots=[slot for slot in chosen if slot < self.slot_count],
            slot_scores=selection.scores[0].cpu().numpy(),
            slot_names=names,
            camera_masks=self.masks_of(scene),
            planned_at=time,
            value=None if critic is None else float(critic(decision.condition)),
        )


def _with_drawn_skill(decision: Decision, generator: torch.Generator) -> Decision:
    """A router that always took its likeliest skill would never learn that another is better."""
    logits = decision.route.logits
    index = torch.multinomial(logits.softmax(-1).cpu(), 1, generator=generator)[:, 0].to(
        logits.device
    )
    gate = torch.eye(logits.shape[1], device=logits.device)[index]
    return decision._replace(
        condition=decision.condition._replace(gate=gate),
        route=replace(decision.route, index=index, gate=gate),
    )


def _tensor(values: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(np.array(values, np.float32))

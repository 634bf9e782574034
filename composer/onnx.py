"""A policy as two ONNX graphs: one reads an instruction, and one makes a decision.

The decision's graph holds the guard and the limits too. It returns its memory of the episode as one
vector, which the caller passes to the next decision.
"""

import json
import logging
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_flatten, tree_map, tree_unflatten

from composer.policy.observation import History, Observation
from composer.policy.vision import SlotControls
from composer.runtime.guard import Watch
from composer.runtime.planner import Planner
from composer.system.errors import InputError
from perception.slots import CENTRE, Slots
from perception.text import Language, TextEncoder, Tokens

NO_MEMORY = -1.0
"""Fills `memory` if the caller passes none. Zeros begin an episode."""


class Past(NamedTuple):
    """The last decisions' observations, newest first."""

    ages: Tensor
    """In policy steps, as of the last decision. It is 0 for the newest."""
    known: Tensor
    state: Tensor
    slots: Tensor
    images: dict[str, Tensor]
    """Of the cameras that give dense features, if the policy uses a history."""


class Carried(NamedTuple):
    """The parts of `memory`."""

    has_begun: Tensor
    actions: Tensor
    watch: Watch
    past: Past


class Decide(nn.Module):
    """`noise` is standard normal. Actions are in the dataset's own units, and within the limits."""

    def __init__(self, planner: Planner) -> None:
        super().__init__()
        self.policy, self.guard, self.limits = planner.policy, planner.guard, planner.limits
        spec, vision = self.policy.spec, self.policy.vision
        self.inputs = [*(f"image.{camera}" for camera in spec.cameras), "state", "noise"]
        self.inputs += [*Language._fields, "memory", "executed"]
        self.outputs = ["actions", "skill", "skill_probs"]
        if vision.slot_count:
            self.outputs += ["slots", "slot_scores", "masks"]
            self.outputs += [f"masks.{camera}" for camera in vision.slot_cameras[1:]]
            self.outputs += ["slot_names"] * bool(spec.names)
        self.outputs += ["limited", "held", "state_faults", "camera_faults", "next_memory"]
        self.silence = planner.check("") if spec.ignores_instructions else None
        self.blank = self._blank_memory()

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        policy, spec, settings = self.policy, self.policy.spec, self.policy.model.execution
        *views, state, noise, sentence, words, is_word, memory, executed = inputs
        images = dict(zip(spec.cameras, views, strict=True))
        language = self.silence or Language(sentence[None], words[None], is_word[None])
        last = self._unpacked(memory)
        steps = (executed + spec.action_repeat - 1) // spec.action_repeat
        steps = steps.clamp(1, len(last.actions))
        latest = last.actions.index_select(0, (steps - torch.arange(1, 3)).clamp(min=0))
        previous = latest[0]

        batch = {camera: image[None] for camera, image in images.items()}
        scene = policy.find_slots(batch, state[None])
        past = last.past._replace(ages=last.past.ages + steps)
        observation = self._observation(batch, state, latest, scene.slots, past)
        # A selector without scores takes the largest slots first.
        by_size = torch.linspace(1, 0.5, scene.slots.shape[1])[None]
        decision = policy(observation, language, SlotControls(by_size, magnify=settings.magnify))
        chunk = policy.sample(observation, decision.condition, settings.noise * noise[None])[0]

        state_faults = self.guard.state_faults(state)
        faults, watch = self.guard.camera_faults(images, state, last.watch)
        camera_faults = torch.stack(faults) if faults else torch.zeros(0, dtype=torch.long)
        # Without a memory, an object that is hidden for a moment would stop the robot for good.
        scores = decision.selection.scores[0].masked_fill(memory[0] == NO_MEMORY, 0)
        held, watch = self.guard.reason_to_hold(language, scores, watch, steps)
        is_held = held + sum(faults) + state_faults.sum() > 0
        actions, limited = self.limits(chunk, state, previous, last.has_begun > 0, is_held)

        def repeated(rows: Tensor) -> Tensor:
            return rows[:, None].expand(-1, spec.action_repeat, -1).flatten(0, 1)

        route, selection = decision.route, decision.selection
        explained = [route.index, route.logits.softmax(-1)]
        if policy.vision.slot_count:
            explained += [selection.index, selection.scores, *policy.vision.masks(scene).values()]
            explained += [policy.vision.names(scene.slots)] * bool(spec.names)
        now = Past(
            torch.zeros(1),
            torch.ones(1),
            state[None],
            scene.slots,
            {c: batch[c].float() for c in past.images},
        )
        past = tree_map(lambda newest, older: torch.cat([newest, older[:-1]]), now, past)
        carried = Carried(torch.ones(()), actions, watch, past)
        checks = repeated(limited), held, state_faults, camera_faults
        return repeated(actions), *(part[0] for part in explained), *checks, _packed(carried)

    def _observation(
        self, images: dict[str, Tensor], state: Tensor, latest: Tensor, slots: Slots, past: Past
    ) -> Observation:
        """What `Memory.look` gives a policy that runs in Python. `latest` are two actions."""
        policy, count = self.policy, self.policy.spec.history - 1
        now = Observation(images, state[None], latest[:1], slots, torch.zeros_like(slots))
        if not (count or policy.model.router.foresight):
            return now
        changes = policy.vision.velocity(slots.expand_as(past.slots), past.slots)
        now = now._replace(velocity=changes[:1] / past.ages[0])
        if not count:
            return now
        known = (past.known > 0) & (torch.arange(1, count + 1) < policy.model.execution.history)
        earlier = {camera: frames[None].to(torch.uint8) for camera, frames in past.images.items()}
        history = History(
            known[None], past.ages[None], past.state[None], earlier, changes[None][..., CENTRE]
        )
        return now._replace(history=policy.with_last_step(history, state[None], latest))

    def _blank_memory(self) -> Carried:
        policy, spec = self.policy, self.policy.spec
        images = {
            c: torch.zeros(1, *size, 3, dtype=torch.uint8) for c, size in spec.cameras.items()
        }
        with torch.no_grad():
            slots = policy.find_slots(images, torch.zeros(1, spec.state)).slots
        dense = policy.vision.dense.cameras if spec.history > 1 else []
        one = Past(
            torch.zeros(1),
            torch.zeros(1),
            torch.zeros(1, spec.state),
            slots,
            {c: images[c] for c in dense},
        )
        past = tree_map(lambda part: torch.zeros(max(spec.history - 1, 1), *part.shape[1:]), one)
        actions = torch.zeros(policy.model.head.horizon, spec.action)
        return Carried(torch.zeros(()), actions, self.guard.new_watch(), past)

    def _unpacked(self, memory: Tensor) -> Carried:
        memory = torch.where(memory[0] > 0, memory, _packed(self.blank))
        blanks, structure = tree_flatten(self.blank)
        parts = memory.split([blank.numel() for blank in blanks])
        return tree_unflatten(list(map(Tensor.reshape_as, parts, blanks)), structure)


def _packed(carried: Carried) -> Tensor:
    return torch.cat([part.flatten() for part in tree_flatten(carried)[0]])


class Read(nn.Module):
    def __init__(self, text: TextEncoder) -> None:
        super().__init__()
        self.text = text

    def forward(self, *tokens: Tensor) -> tuple[Tensor, ...]:
        language = self.text.embed(Tokens(*(ids[None] for ids in tokens)))
        return language.sentence[0], language.words[0]


def token_inputs(text: TextEncoder, instruction: str) -> dict[str, np.ndarray]:
    """Padded with zeros, since the graphs have fixed shapes."""
    tokens, length = text.tokens([instruction])._asdict(), text.config["fixed_length"]
    if (needed := max(ids.shape[1] for ids in tokens.values())) > length:
        raise InputError(
            f"The instruction takes {needed} tokens, and the graphs have room for {length}, "
            "as the longest one in training needed. Shorten it."
        )
    return {
        name: np.pad(ids[0].numpy(), (0, length - ids.shape[1])) for name, ids in tokens.items()
    }


def write_onnx(planner: Planner, folder: Path) -> None:
    policy, text, spec = planner.policy, planner.text, planner.policy.spec
    tokens = tuple(map(torch.from_numpy, token_inputs(text, "an example").values()))
    unread = None if text.clip else {"clip_ids": tokens[0]}
    _export(
        Read(text), tokens, [*Tokens._fields], ["sentence", "words"], folder / "text.onnx", unread
    )
    text.word_tokenizer.save(str(folder / "words.json"))

    decide = Decide(planner)
    images = [torch.zeros(*size, 3, dtype=torch.uint8) for size in spec.cameras.values()]
    vectors = torch.zeros(spec.state), torch.zeros(policy.model.head.horizon, spec.action)
    language = (
        torch.zeros(spec.sentence_width),
        torch.zeros(len(tokens[-1]), spec.word_width),
        tokens[-1],
    )
    optional = {
        "memory": torch.full_like(_packed(decide.blank), NO_MEMORY),
        "executed": torch.tensor(policy.model.execution.execute * spec.action_repeat),
    }
    facts = {
        "fps": spec.robot_fps,
        "state_names": spec.state_names,
        "action_names": spec.action_names,
    }
    about = {name: json.dumps(fact) for name, fact in facts.items()}
    example = (*images, *vectors, *language, *optional.values())
    _export(decide, example, decide.inputs, decide.outputs, folder / "policy.onnx", optional, about)
    (folder / "spec.json").write_text(spec.model_dump_json(indent=2), encoding="utf-8")


def _export(
    module: nn.Module,
    example: tuple[Any, ...],
    inputs: list[str],
    outputs: list[str],
    path: Path,
    defaults: dict[str, Tensor] | None = None,
    metadata: dict[str, str] | None = None,
) -> None:
    from onnxscript import ir

    for chatty in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(chatty).setLevel(logging.ERROR)
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # They concern the exporter's own workings.
        names: dict[str, Any] = {"input_names": inputs, "output_names": outputs}
        program = torch.onnx.export(module.eval(), example, verbose=False, **names)
    assert program is not None
    graph = program.model.graph
    for value in graph.inputs:
        if defaults and value.name in defaults:  # An input that has an initializer is optional.
            value.const_value = ir.tensor(defaults[value.name].numpy(), name=value.name)
            graph.register_initializer(value)
    program.model.metadata_props.update(metadata or {})
    program.save(path)

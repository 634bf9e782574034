"""A policy as two ONNX graphs: one reads an instruction, and one makes a decision from nothing.

A decision has no memory, as with the server: slots are found afresh, and there is no history.
"""

import logging
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from composer.policy.model import Policy
from composer.policy.observation import History, Observation
from composer.policy.vision import SlotControls
from composer.runtime.planner import Planner
from perception.slots import CENTRE
from perception.text import MOST_TOKENS, Language, TextEncoder, Tokens


class Decide(nn.Module):
    """`noise` is standard normal. Actions are in the dataset's own units, and legal."""

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.policy, spec = policy, policy.spec
        self.inputs = [*(f"image.{camera}" for camera in spec.cameras), "state", "noise"]
        self.inputs += Language._fields
        self.outputs = ["actions", "skill", "skill_probs"]
        if policy.vision.slot_count:
            self.outputs += ["slots", "slot_scores", "masks"]
            self.outputs += [f"masks.{camera}" for camera in policy.vision.slot_cameras[1:]]
            self.outputs += ["slot_names"] * bool(spec.names)

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        policy, spec, settings = self.policy, self.policy.spec, self.policy.model.execution
        *views, state, noise = (tensor[None] for tensor in inputs[: -len(Language._fields)])
        language = Language(*(tensor[None] for tensor in inputs[-len(Language._fields) :]))
        images = dict(zip(spec.cameras, views, strict=True))
        scene = policy.find_slots(images, state)
        at_rest = state.new_zeros(1, spec.action), scene.slots, torch.zeros_like(scene.slots)
        observation = Observation(images, state, *at_rest)
        observation = observation._replace(history=_no_history(policy, observation))
        # A selector without scores takes the largest slots first.
        by_size = torch.linspace(1, 0.5, scene.slots.shape[1])[None]
        decision = policy(observation, language, SlotControls(by_size, magnify=settings.magnify))
        actions = policy.sample(observation, decision.condition, settings.noise * noise)
        if spec.action_limit is not None:
            actions = actions.clamp(-spec.action_limit, spec.action_limit)
        is_switch = torch.tensor([column in spec.switches for column in range(spec.action)])
        actions = torch.where(is_switch, torch.where(actions > 0, 1.0, -1.0), actions)
        held = actions[:, :, None].expand(-1, -1, spec.action_repeat, -1).flatten(1, 2)
        outputs = [held, decision.route.index, decision.route.logits.softmax(-1)]
        if policy.vision.slot_count:
            outputs += [decision.selection.index, decision.selection.scores]
            outputs += policy.vision.masks(scene).values()
            outputs += [policy.vision.names(scene.slots)] * bool(spec.names)
        return tuple(output[0] for output in outputs)


class Read(nn.Module):
    def __init__(self, text: TextEncoder) -> None:
        super().__init__()
        self.text = text

    def forward(self, *tokens: Tensor) -> tuple[Tensor, ...]:
        language = self.text.embed(Tokens(*(ids[None] for ids in tokens)))
        return language.sentence[0], language.words[0]


def token_inputs(text: TextEncoder, instruction: str) -> dict[str, np.ndarray]:
    """Padded with zeros, since the graphs have fixed shapes."""
    tokens = text.tokens([instruction])._asdict()
    return {
        name: np.pad(ids[0].numpy(), (0, MOST_TOKENS - ids.shape[1]))
        for name, ids in tokens.items()
    }


def write_onnx(planner: Planner, folder: Path) -> None:
    policy, text, spec = planner.policy, planner.text, planner.policy.spec
    tokens = tuple(map(torch.from_numpy, token_inputs(text, "an example").values()))
    _export(Read(text), tokens, [*Tokens._fields], ["sentence", "words"], folder / "text.onnx")
    text.word_tokenizer.save(str(folder / "words.json"))

    decide = Decide(policy)
    images = [torch.zeros(*size, 3, dtype=torch.uint8) for size in spec.cameras.values()]
    vectors = torch.zeros(spec.state), torch.zeros(policy.model.head.horizon, spec.action)
    language = (
        torch.zeros(spec.sentence_width),
        torch.zeros(MOST_TOKENS, spec.word_width),
        tokens[-1],
    )
    example = (*images, *vectors, *language)
    _export(decide, example, decide.inputs, decide.outputs, folder / "policy.onnx")
    (folder / "spec.json").write_text(spec.model_dump_json(indent=2), encoding="utf-8")


def _export(
    module: nn.Module, example: tuple[Any, ...], inputs: list[str], outputs: list[str], path: Path
) -> None:
    for chatty in ("torch.onnx", "onnxscript"):
        logging.getLogger(chatty).setLevel(logging.ERROR)
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # They concern the exporter's own workings.
        names: dict[str, Any] = {"input_names": inputs, "output_names": outputs}
        program = torch.onnx.export(module.eval(), example, verbose=False, **names)
    assert program is not None
    program.save(path)


def _no_history(policy: Policy, now: Observation) -> History | None:
    if not (count := policy.spec.history - 1):
        return None

    def repeated(present: Tensor) -> Tensor:
        return present[:, None].expand(-1, count, *present.shape[1:])

    return History(
        torch.zeros(1, count, dtype=torch.bool),
        repeated(now.state),
        {camera: repeated(now.images[camera]) for camera in policy.vision.dense.cameras},
        repeated(now.velocity[..., CENTRE]),
    )

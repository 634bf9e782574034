"""What the head sees: the interface, and its implementation by dense features.

The other implementation, by selected slots, is in `slot_vision.py`.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn

from composer.parts import build_encoder, build_readout
from composer.policy.observation import Observation
from composer.policy.spec import Spec
from composer.recipe.model import Model
from composer.recipe.stages import LossGroup, Part
from perception.dynamics import Path
from perception.encoders import ConvEncoder, Encoder, NoEncoder
from perception.extractors.base import Examples, Masks, State
from perception.pixels import Images
from perception.slots import GEOMETRY, Slots
from perception.text import Language
from perception.world_model import Scene
from skills.layers import Tokens
from skills.projector import TokenProjector
from skills.reader import InstructionReader
from skills.selector import Selection, Task

Proprioception = Float[Tensor, "batch width"]
"""The normalised state, followed by how it has changed over the history."""


class SlotControls(NamedTuple):
    """What steers the selection of slots, beside the observation."""

    noise: Float[Tensor, "batch slots"] | None = None
    """Uniform noise for a selector that chooses at random. None draws it."""
    dropped: Bool[Tensor, "batch slots"] | None = None
    """The slots that must not be chosen."""
    progress: float = 1.0
    """The share of the training stage that has passed."""
    magnify: float = 1.0
    """The factor of `execution.magnify`."""


class Seen(NamedTuple):
    tokens: Tokens
    """The instruction's tokens, then the cameras'. The head learns of the scene by these alone."""
    selection: Selection
    task: Task
    """The instruction's tokens as one vector."""


class Vision(nn.Module, ABC):
    """Turns images and an instruction into tokens.

    The methods about slots are written here for zero slots, so a caller need not ask which
    implementation it has. States and actions are normalised.
    """

    reader: InstructionReader
    dense: "DenseFeatures"
    token_count: int
    slot_cameras: Sequence[str] = ()
    slot_count = 0
    loss_groups: frozenset[LossGroup] = frozenset({"policy"})
    """The groups of losses that can be computed for it."""

    def __init__(self, model: Model, spec: Spec, saved_encoder: dict[str, Any] | None) -> None:
        super().__init__()
        is_used = model.uses_encoder(spec.cameras)
        self.encoder = build_encoder(model, saved_encoder) if is_used else NoEncoder()

    @abstractmethod
    def forward(
        self,
        observation: Observation,
        proprioception: Proprioception,
        language: Language,
        controls: SlotControls,
    ) -> Seen: ...

    def parts(self) -> dict[Part, list[nn.Module]]:
        """Its modules, by the names under which a stage trains them."""
        return {"encoder": [self.encoder], "router": [self.reader, self.dense]}

    def prepare(self, examples: Examples) -> None:
        """Runs once before training, for what is computed from the data and not learned."""

    def find_slots(
        self, images: Mapping[str, Images], state: State, expected: Slots | None = None
    ) -> Scene:
        """Finds the objects in single frames, and keeps each in the slot where it is `expected`."""
        return Scene(state.new_zeros(len(state), 0, GEOMETRY), [])

    def with_decoys(self, slots: Slots) -> Slots:
        """For training: appends distractor slots, of objects that are not in the scene."""
        return slots

    def jittered(self, slots: Slots) -> Slots:
        """For training: augments the slots' appearance."""
        return slots

    def velocity(self, slots: Slots, earlier: Slots) -> Slots:
        """Each slot's change since an earlier frame, which may number its objects differently."""
        return slots

    def forecast(
        self,
        observation: Observation,
        actions: Float[Tensor, "batch steps action"],
        selection: Selection | None = None,
    ) -> Path:
        """The slots after each action. Given a selection, its slots as if no others were there."""
        return observation.slots[:, None].expand(*actions.shape[:2], -1, -1)

    def masks(self, scene: Scene) -> dict[str, Masks]:
        """For each camera that gives slots, the masks of its own slots."""
        return {}

    def names(self, slots: Slots) -> Int[Tensor, "batch slots"]:
        """Each slot's index into `Spec.names`, or `UNNAMED`."""
        return slots[..., 0].long()


class DenseVision(Vision):
    """Every camera reaches the head as dense features, as in Diffusion Policy and ACT."""

    def __init__(self, model: Model, spec: Spec, saved_encoder: dict[str, Any] | None) -> None:
        super().__init__(model, spec, saved_encoder)
        self.reader = build_reader(model, spec)
        self.dense = DenseFeatures(model, spec, self.encoder, list(spec.cameras))
        self.token_count = model.text.token_count + self.dense.token_count
        # The state reaches the router in the cameras' tokens. Without a camera it needs its own.
        self.blind: TokenProjector | None = None
        if spec.vocabulary and not spec.cameras:
            self.blind = TokenProjector(
                0, spec.proprioception, model.router.width, model.router.token_dropout
            )
            self.token_count += 1

    def parts(self) -> dict[Part, list[nn.Module]]:
        parts = super().parts()
        parts["router"] += [self.blind] if self.blind else []
        return parts

    def forward(
        self,
        observation: Observation,
        proprioception: Proprioception,
        language: Language,
        controls: SlotControls,
    ) -> Seen:
        words, nothing = self.reader(*language), observation.slots[..., 0]
        tokens = [words, *self.dense(observation, proprioception, self.encoder)]
        if self.blind:
            tokens.append(self.blind(nothing[:, None], proprioception))
        selection = Selection(nothing.long(), nothing, nothing[:, :, None])
        return Seen(torch.cat(tokens, 1), selection, words.flatten(1))


class DenseFeatures(nn.Module):
    """Tokens from the whole feature maps of some cameras."""

    def __init__(self, model: Model, spec: Spec, shared: Encoder, cameras: list[str]) -> None:
        """With `encoder.views`, each camera has an encoder of its own in place of the `shared`."""
        super().__init__()
        self.cameras, own_widths = cameras, model.encoder.views
        self.encoders = nn.ModuleList(
            ConvEncoder(model.encoder.size, own_widths) for _ in cameras if own_widths
        )
        readouts = [
            build_readout(model, encoder, spec.cameras[camera])
            for camera, encoder in zip(cameras, self._encoders(shared), strict=True)
        ]
        self.readouts = nn.ModuleList(readouts)
        self.projectors = nn.ModuleList(
            TokenProjector(
                readout.width * spec.history,
                spec.proprioception,
                model.router.width,
                model.router.token_dropout,
            )
            for readout in readouts
        )
        self.token_count = sum(readout.token_count for readout in readouts)

    def forward(
        self, observation: Observation, proprioception: Proprioception, shared: Encoder
    ) -> list[Tokens]:
        tokens, history = [], observation.history
        for camera, encoder, readout, projector in zip(
            self.cameras, self._encoders(shared), self.readouts, self.projectors, strict=True
        ):
            features = readout(encoder(observation.images[camera]))
            if history is not None:
                earlier = readout(encoder(history.images[camera].flatten(0, 1)))
                changes = features[:, None] - earlier.unflatten(0, history.known.shape)
                features = torch.cat([features, history.rates(changes)], -1)
            tokens.append(projector(features, proprioception))
        return tokens

    def _encoders(self, shared: Encoder) -> list[Any]:
        return list(self.encoders) or [shared] * len(self.cameras)


def build_reader(model: Model, spec: Spec) -> InstructionReader:
    text, width = model.text, model.router.width
    return InstructionReader(spec.sentence_width, spec.word_width, width, text.queries, text.noise)

"""What the head sees, implemented by slots: the world model finds objects, and a few are chosen."""

from collections.abc import Mapping
from typing import Any

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from composer.parts import build_selector, build_world_model
from composer.policy.observation import Observation
from composer.policy.spec import Spec
from composer.policy.vision import (
    DenseFeatures,
    Proprioception,
    Seen,
    SlotControls,
    Vision,
    build_reader,
)
from composer.recipe.model import Model, TopKSelector
from composer.recipe.stages import WORLD_GROUPS, Part
from perception.dynamics import STEP_SIZE, Path
from perception.egocentric import Egocentric
from perception.endings import Endings
from perception.extractors.base import Examples, Inputs, Masks, State
from perception.pixels import Images
from perception.slots import Slots, waves
from perception.text import Language
from perception.world_model import Scene
from skills.dwell_time import DwellTimeLoss
from skills.projector import TokenProjector
from skills.selector import ProgressScore, Selection, Task


class SlotVision(Vision):
    """The first cameras reach the head as selected slots, and any others as dense features."""

    def __init__(self, model: Model, spec: Spec, saved_encoder: dict[str, Any] | None) -> None:
        super().__init__(model, spec, saved_encoder)
        self.slot_cameras, self.foresight = model.slot_cameras(spec.cameras), model.router.foresight
        sizes = [spec.cameras[camera] for camera in self.slot_cameras]
        inputs = Inputs(sizes, spec.state, self.encoder.channels, spec.names)
        self.world_model = build_world_model(model.world, inputs, self.slot_cameras, spec.action)
        self.slot_count, slot_width = self.world_model.count, self.world_model.slot_width
        self.loss_groups |= WORLD_GROUPS

        self.egocentric = Egocentric(spec.state) if model.router.egocentric else None
        task_width = model.text.token_count * model.router.width
        self.selector = build_selector(model, slot_width, task_width)
        self.decoys = getattr(model.selector, "decoys", 0)
        selected = self.selector.k * len(self.slot_cameras)
        feature_width = slot_width * (1 + self.foresight) + 2 * (spec.history - 1)
        self.octaves = model.router.octaves
        feature_width += 4 * self.octaves
        self.endings = Endings(self.world_model) if model.router.endings else None
        feature_width += len(self.endings.aimed) if self.endings else 0
        self.projector = TokenProjector(
            feature_width, spec.proprioception, model.router.width, model.router.token_dropout
        )
        # Only a selector that learns has these.
        self.selector_heads = nn.ModuleDict()
        if isinstance(settings := model.selector, TopKSelector):
            self.loss_groups |= {"selector"}
            self.selector_heads["dwell_time"] = DwellTimeLoss(
                len(self.world_model.looks),
                spec.state,
                order=settings.order,
                flat=settings.flat,
                all_evidence=settings.evidence == "all",
                arms=settings.arms,
                empty=settings.empty,
            )
            self.selector_heads["progress"] = ProgressScore(selected * slot_width, task_width)

        self.reader = build_reader(model, spec)
        self.dense = DenseFeatures(model, spec, self.encoder, model.dense_cameras(spec.cameras))
        self.token_count = model.text.token_count + selected + self.dense.token_count
        if spec.can_magnify:
            self.add_magnifier()

    def add_magnifier(self) -> Endings:
        """Only a policy that was fitted with `execution.magnify` has one."""
        self.magnifier = Endings(self.world_model)
        return self.magnifier

    def forward(
        self,
        observation: Observation,
        proprioception: Proprioception,
        language: Language,
        controls: SlotControls,
    ) -> Seen:
        words = self.reader(*language)
        task = words.flatten(1)
        selection = self._select(self.centred(observation.slots, observation.state), task, controls)
        features = self._features(observation, selection, controls.magnify)
        tokens = [words, self.projector(features, proprioception)]
        tokens += self.dense(observation, proprioception, self.encoder)
        return Seen(torch.cat(tokens, 1), selection, task)

    def centred(self, slots: Slots, state: State) -> Slots:
        """The slots as the selector and the head get them."""
        return self.egocentric(slots, state) if self.egocentric else slots

    def parts(self) -> dict[Part, list[nn.Module]]:
        parts = super().parts()
        parts["router"] += [self.projector, *filter(None, [self.endings, self.egocentric])]
        return parts | {
            "world": [self.world_model],
            "dynamics": [self.world_model.dynamics],
            "selector": [self.selector, self.selector_heads],
        }

    def prepare(self, examples: Examples) -> None:
        self.world_model.extractor.prepare(examples)

    def find_slots(
        self, images: Mapping[str, Images], state: State, expected: Slots | None = None
    ) -> Scene:
        views = [images[camera] for camera in self.slot_cameras]
        return self.world_model(views, state, self.encoder, expected)

    def with_decoys(self, slots: Slots) -> Slots:
        return self.world_model.with_decoys(slots, self.decoys)

    def jittered(self, slots: Slots) -> Slots:
        return self.world_model.jittered(slots)

    def velocity(self, slots: Slots, earlier: Slots) -> Slots:
        return self.world_model.tracker.velocity(slots, earlier)

    def forecast(
        self,
        observation: Observation,
        actions: Float[Tensor, "batch steps action"],
        selection: Selection | None = None,
    ) -> Path:
        slots, velocity = observation.slots, observation.velocity
        if selection is not None:
            slots, velocity = selection.take(slots), selection.take(velocity)
        inputs = (slots, velocity, observation.state)
        repeated = (part.expand(len(actions), *part.shape[1:]) for part in inputs)
        return self.world_model.dynamics(*repeated, actions).mean

    def masks(self, scene: Scene) -> dict[str, Masks]:
        return self.world_model.masks(scene)

    def names(self, slots: Slots) -> Int[Tensor, "batch slots"]:
        return self.world_model.extractor.names(slots)

    def progress(self, selected: Slots, task: Task) -> Float[Tensor, " batch"]:
        """Estimates the share of the task that is done, from the selected slots."""
        return self.selector_heads["progress"](selected, task)

    def _select(self, slots: Slots, task: Task, controls: SlotControls) -> Selection:
        """Chooses among each camera's slots separately."""
        noise = torch.rand_like(slots[..., 0]) if controls.noise is None else controls.noise
        allowed = self.world_model.by_camera(slots)
        if controls.dropped is not None:
            allowed = [own & ~controls.dropped for own in allowed]
        return Selection.joined(
            [self.selector(slots, own, task, noise, controls.progress) for own in allowed]
        )

    def _features(self, observation: Observation, selection: Selection, magnify: float) -> Slots:
        """The selected slots, each with its forecast, past motion and way to go, if used."""
        selected = selection.take(observation.slots)
        shown = selected if magnify == 1 else self.magnifier.magnified(selected, magnify)
        features = [self.centred(shown, observation.state)]
        if self.foresight:
            coming = self.forecast(observation, observation.previous_action[:, None], selection)
            features.append((coming[:, 0] - selected) / STEP_SIZE)
        if (history := observation.history) is not None:
            motion = selection.take(history.rates(history.travel)) / STEP_SIZE
            features.append(motion.clamp(-2, 2))
        if self.octaves:
            features.append(waves(features[0], self.octaves))
        if self.endings:
            features.append(self.endings.remaining(selected, observation.last_slots))
        return torch.cat(features, -1)

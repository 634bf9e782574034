"""The policy: world model, selector, router and head, joined.

cameras with slots -> world -> slots -> selector -> k slots ------+
other cameras -> encoder -> readout ------------------------------+-> router -> skill -> head
instruction, the robot's own state -------------------------------+
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn

from composer.history import History
from composer.parts import build_encoder, build_head, build_readout, build_selector, build_world
from composer.recipe.model import Model, TopKSelector
from composer.scaling import Scaling
from composer.spec import Spec
from perception.dynamics import STEP_SIZE, Path
from perception.encoders import ConvEncoder
from perception.endings import Endings
from perception.pixels import Images
from perception.slots import Slots
from perception.text import Language
from perception.world_model import Scene
from skills.condition import Condition, Widths
from skills.heads.base import Actions
from skills.heads.joining import Join, JoiningHead
from skills.hindsight import Hindsight
from skills.planner import ProgressScore
from skills.reader import InstructionReader
from skills.router import Route, Router
from skills.selector import Selection
from skills.sight import Sight


class Percept(NamedTuple):
    """One moment as the policy has it. States and actions are in the dataset's own units."""

    images: Mapping[str, Images]
    state: Float[Tensor, "batch state"]
    previous_action: Float[Tensor, "batch action"]
    slots: Slots | None = None
    velocity: Slots | None = None
    history: History | None = None


class Decision(NamedTuple):
    condition: Condition
    route: Route
    selection: Selection | None
    task: Float[Tensor, "batch task"]


class Policy(nn.Module):
    state_pace: Tensor
    """How much each column of the scaled state tends to change in a step."""

    def __init__(
        self, model: Model, spec: Spec, saved_encoder: dict[str, Any] | None = None
    ) -> None:
        super().__init__()
        self.model, self.spec = model, spec
        self.state_scaling = Scaling(spec.state, spec.angles)
        self.action_scaling = Scaling(spec.action)
        self.chunk_scaling = Scaling(spec.action)
        """Of the head's targets, which may be relative to the state."""
        self.register_buffer("state_pace", torch.ones(spec.state))
        self.encoder = build_encoder(model, saved_encoder)

        width, text_tokens = model.router.width, 1 + model.text.queries
        task_width, places, past = text_tokens * width, 0, spec.history - 1
        state_width = spec.state + past * (spec.state + 1)
        self.slot_cameras = model.slot_cameras(spec.cameras)
        self.whole_views = [name for name in spec.cameras if name not in self.slot_cameras]
        """The cameras that reach the router as a whole, not through chosen slots."""
        self.world = self.selector = self.hindsight = self.progress = self.slot_sight = None
        self.endings = None
        if self.slot_cameras:
            self.world = world = build_world(model, spec, self.encoder.channels)
            slot_width, extractor = world.slot_width, world.extractor
            self.endings = Endings(world.count, slot_width, [*extractor.pose], world.tracker)
            self.selector = build_selector(model, slot_width, task_width)
            places = self.selector.places * len(self.slot_cameras)
            seen_width = slot_width * (1 + model.router.foresight) + 2 * past
            self.slot_sight = Sight(seen_width, state_width, width)
            if isinstance(model.selector, TopKSelector):
                self.hindsight = Hindsight(
                    len(world.looks),
                    spec.state,
                    by_arrival=model.selector.order == "arrival",
                    flat=model.selector.flat,
                    all_evidence=model.selector.evidence == "all",
                )
                self.progress = ProgressScore(places * slot_width, task_width)
        self.reader = InstructionReader(
            spec.sentence_width, spec.word_width, width, model.text.queries, model.text.noise
        )
        self.view_encoders = nn.ModuleList(
            ConvEncoder(model.encoder.size, model.encoder.views)
            for _ in self.whole_views
            if model.encoder.views
        )
        readouts = [
            build_readout(model, encoder, spec.cameras[name])
            for name, encoder in self._encoders_by_view().items()
        ]
        self.readouts = nn.ModuleList(readouts)
        self.view_sights = nn.ModuleList(
            Sight(readout.width * spec.history, state_width, width) for readout in readouts
        )
        tokens = text_tokens + places + sum(readout.things for readout in readouts)
        sizes = model.router.model_dump(include={"width", "layers", "expansion"})
        self.router = Router(len(spec.skills), spec.sentence_width, tokens, **sizes)
        self.head = build_head(model.head, Widths(spec.action, state_width, tokens, width))

    def parts(self) -> dict[str, list[nn.Module]]:
        """The modules that a stage means by each part's name."""
        views = self.view_encoders, self.readouts, self.view_sights
        parts: dict[str, list[nn.Module | None]] = {
            "encoder": [self.encoder],
            "world": [self.world],
            "dynamics": [self.world and self.world.dynamics],
            "selector": [self.selector, self.hindsight, self.progress],
            "router": [self.reader, self.slot_sight, *views, self.router],
            "head": [self.head],
        }
        return {name: [m for m in modules if m is not None] for name, modules in parts.items()}

    def origin(self, state: Float[Tensor, "batch state"]) -> Float[Tensor, "batch 1 action"]:
        """What the head's actions are measured from, in the dataset's own units."""
        columns = self.model.actions.relative_to or [None] * self.spec.action
        zero = torch.zeros_like(state[:, 0])
        return torch.stack([zero if c is None else state[:, c] for c in columns], -1)[:, None]

    def sample(
        self,
        percept: Percept,
        condition: Condition,
        noise: Actions,
        join: Join | None = None,
        replayed: Callable[[Condition, Actions], Actions] | None = None,
    ) -> Actions:
        """Chunks in the dataset's own units, as `join` is. Some heads cannot join, and jump."""
        origin = self.origin(percept.state)
        if join is not None and isinstance(self.head, JoiningHead):
            join = join._replace(running=self.chunk_scaling(join.running - origin))
            scaled = self.head.sample(condition, noise, join)
        else:
            scaled = (replayed or self.head.sample)(condition, noise)
        return self.chunk_scaling.undo(scaled) + origin

    def look(
        self,
        images: Mapping[str, Images],
        state: Float[Tensor, "batch state"],
        expected: Slots | None = None,
    ) -> Scene:
        assert self.world is not None
        views = [images[camera] for camera in self.slot_cameras]
        return self.world(views, self.state_scaling(state), self.encoder, expected)

    def forecast(
        self,
        percept: Percept,
        actions: Float[Tensor, "batch steps action"],
        selection: Selection | None = None,
    ) -> Path:
        """The slots after each action. Given a selection, its slots as if no others were there."""
        slots, velocity = percept.slots, percept.velocity
        assert self.world is not None and slots is not None and velocity is not None
        if selection is not None:
            slots, velocity = selection.take(slots), selection.take(velocity)
        inputs = (slots, velocity, self.state_scaling(percept.state))
        repeated = (part.expand(len(actions), *part.shape[1:]) for part in inputs)
        return self.world.dynamics(*repeated, self.action_scaling(actions)).mean

    def forward(
        self,
        percept: Percept,
        language: Language,
        *,
        luck: Float[Tensor, "batch slots"] | None = None,
        dropped: Bool[Tensor, "batch slots"] | None = None,
        forced: Int[Tensor, " batch"] | None = None,
        progress: float = 1.0,
        magnify: float = 1.0,
    ) -> Decision:
        """Chooses slots and a skill."""
        slots, history, state = percept.slots, percept.history, self._own_state(percept)
        words = self.reader(*language)
        task, tokens, selection = words.flatten(1), [words], None
        if slots is not None and self.world and self.selector and self.slot_sight:
            luck = torch.rand_like(slots[..., 0]) if luck is None else luck
            selection = Selection.joined(
                [
                    self.selector(
                        slots, own if dropped is None else own & ~dropped, task, luck, progress
                    )
                    for own in self.world.by_camera(slots)
                ]
            )
            seen = chosen = selection.take(slots)
            if magnify != 1 and self.endings is not None:
                seen = self.endings(chosen, magnify)
            if self.model.router.foresight:
                coming = self.forecast(percept, percept.previous_action[:, None], selection)[:, 0]
                seen = torch.cat([seen, (coming - chosen) / STEP_SIZE], -1)
            if history is not None and history.travel is not None:
                pace = selection.take(history.rates(history.travel)) / STEP_SIZE
                seen = torch.cat([seen, pace.clamp(-2, 2)], -1)
            tokens.append(self.slot_sight(seen, state))
        for (camera, encoder), readout, sight in zip(
            self._encoders_by_view().items(), self.readouts, self.view_sights, strict=True
        ):
            seen = readout(encoder(percept.images[camera]))
            if history is not None:
                then = readout(encoder(history.images[camera].flatten(0, 1)))
                changes = seen[:, None] - then.unflatten(0, history.known.shape)
                seen = torch.cat([seen, history.rates(changes)], -1)
            tokens.append(sight(seen, state))
        route = self.router(torch.cat(tokens, 1), forced)
        return Decision(
            Condition(route.tokens, state, route.skills, route.gate), route, selection, task
        )

    def _encoders_by_view(self) -> dict[str, Any]:
        encoders = list(self.view_encoders) or [self.encoder] * len(self.whole_views)
        return dict(zip(self.whole_views, encoders, strict=True))

    def _own_state(self, percept: Percept) -> Float[Tensor, "batch width"]:
        state, history = self.state_scaling(percept.state), percept.history
        if history is None:
            return state
        changes = (state[:, None] - self.state_scaling(history.state)) / self.state_pace
        return torch.cat([state, history.rates(changes[:, :, None])[:, 0], history.known], -1)

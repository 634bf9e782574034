"""The policy: world model, selector, router and head, joined.

scene camera -> encoder -> world -> slots -> selector -> k slots -+
other cameras -> encoder -> keypoints ----------------------------+-> router -> skill -> head
instruction, the robot's own state -------------------------------+
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn

from composer.parts import build_encoder, build_head, build_selector
from composer.recipe.model import Model
from composer.scaling import Scaling
from composer.spec import Spec
from perception.dynamics import STEP_SIZE, Path
from perception.keypoints import KEYPOINTS, Keypoints
from perception.pixels import Images
from perception.slots import Slots, is_present
from perception.text import Language
from perception.world_model import Scene, WorldModel
from skills.condition import Condition
from skills.hindsight import Hindsight
from skills.planner import ProgressScore
from skills.reader import InstructionReader
from skills.router import Route, Router
from skills.selector import Selection, TopK
from skills.sight import Sight


class Percept(NamedTuple):
    """One moment as the policy has it. States and actions are in the dataset's own units."""

    images: Mapping[str, Images]
    state: Float[Tensor, "batch state"]
    previous_action: Float[Tensor, "batch action"]
    slots: Slots | None = None
    velocity: Slots | None = None


class Decision(NamedTuple):
    condition: Condition
    route: Route
    selection: Selection | None
    task: Float[Tensor, "batch task"]


class Policy(nn.Module):
    def __init__(
        self, model: Model, spec: Spec, saved_encoder: dict[str, Any] | None = None
    ) -> None:
        super().__init__()
        self.model, self.spec = model, spec
        self.state_scaling = Scaling(spec.state, spec.angles)
        self.action_scaling = Scaling(spec.action)
        self.encoder = build_encoder(model, saved_encoder)

        width, text_tokens = model.router.width, 1 + model.text.queries
        task_width, places = text_tokens * width, 0
        self.whole_views = list(spec.cameras)
        """The cameras that reach the router as a whole, not through chosen slots."""
        self.world = self.selector = self.hindsight = self.progress = self.slot_sight = None
        if model.selector.kind != "global":
            size = spec.cameras[self.whole_views.pop(0)]
            settings = model.world.model_dump(exclude={"rarity", "forecast_steps"})
            self.world = WorldModel(
                size, self.encoder.channels, spec.state, spec.action, **settings
            )
            slot_width = self.world.slot_width
            self.selector = build_selector(model, slot_width, task_width)
            places = self.selector.places
            self.slot_sight = Sight(slot_width * (1 + model.router.foresight), spec.state, width)
            if isinstance(self.selector, TopK):
                self.hindsight = Hindsight(spec.state)
                self.progress = ProgressScore(places * slot_width, task_width)
        self.reader = InstructionReader(
            spec.sentence_width, spec.word_width, width, model.text.queries, model.text.noise
        )
        self.keypoints = nn.ModuleList(Keypoints(self.encoder.channels) for _ in self.whole_views)
        self.view_sights = nn.ModuleList(
            Sight(2 * KEYPOINTS, spec.state, width) for _ in self.keypoints
        )
        tokens = text_tokens + places + len(self.whole_views)
        self.router = Router(
            len(spec.skills), spec.sentence_width, tokens, width=width, layers=model.router.layers
        )
        self.head = build_head(model, spec)

    def parts(self) -> dict[str, list[nn.Module]]:
        """The modules that a stage means by each part's name."""
        parts: dict[str, list[nn.Module | None]] = {
            "encoder": [self.encoder],
            "world": [self.world],
            "selector": [self.selector, self.hindsight, self.progress],
            "router": [self.reader, self.slot_sight, self.keypoints, self.view_sights, self.router],
            "head": [self.head],
        }
        return {name: [m for m in modules if m is not None] for name, modules in parts.items()}

    def look(self, images: Images, expected: Slots | None = None) -> Scene:
        assert self.world is not None
        return self.world(images, self.encoder, expected)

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
    ) -> Decision:
        """Chooses slots and a skill."""
        slots, state = percept.slots, self.state_scaling(percept.state)
        words = self.reader(*language)
        task, tokens, selection = words.flatten(1), [words], None
        if slots is not None and self.selector is not None and self.slot_sight is not None:
            allowed = is_present(slots) if dropped is None else is_present(slots) & ~dropped
            luck = torch.rand_like(slots[..., 0]) if luck is None else luck
            selection = self.selector(slots, allowed, task, luck, progress)
            seen = selection.take(slots)
            if self.model.router.foresight:
                coming = self.forecast(percept, percept.previous_action[:, None], selection)[:, 0]
                seen = torch.cat([seen, (coming - seen) / STEP_SIZE], -1)
            tokens.append(self.slot_sight(seen, state))
        for camera, find, sight in zip(
            self.whole_views, self.keypoints, self.view_sights, strict=True
        ):
            tokens.append(sight(find(self.encoder(percept.images[camera]))[:, None], state))
        route = self.router(torch.cat(tokens, 1), forced)
        return Decision(
            Condition(route.tokens, state, route.skills, route.gate), route, selection, task
        )

"""The policy: vision, router and head, joined.

images, instruction -> vision -> tokens -> router -> skill and tokens -> head -> action chunk

The robot's proprioception goes to the vision's tokens and to the head.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor, nn

from composer.parts import build_head
from composer.policy.envelope import Envelope
from composer.policy.normalizer import Normalizer
from composer.policy.observation import History, Observation
from composer.policy.slot_vision import SlotVision
from composer.policy.spec import Spec
from composer.policy.vision import DenseVision, Proprioception, SlotControls, Vision
from composer.recipe.model import Model
from composer.recipe.stages import Part
from perception.dynamics import Path
from perception.extractors.base import State
from perception.pixels import Images
from perception.slots import Slots
from perception.text import Language
from perception.world_model import Scene
from skills.condition import Actions, Condition, Widths
from skills.critic import ActionCritic, Critic
from skills.heads.joining import Join, JoiningHead
from skills.router import Route, Router
from skills.selector import Selection, Task

NO_CONTROLS = SlotControls()
MOST_STATE = 10.0
"""The normalised state is cut off here, since a column that hardly moved is scaled up a lot."""


class Decision(NamedTuple):
    """The chosen slots and skill, and the head's condition that follows from them."""

    condition: Condition
    route: Route
    selection: Selection
    task: Task


class Policy(nn.Module):
    """Its methods take and return states and actions in the dataset's own units."""

    state_step: Tensor
    """How much each column of the normalised state typically changes in one step."""
    known_words: Float[Tensor, "words channels"]
    """With an envelope: the embeddings of the words by which instructions named things."""
    run_name = ""
    """The run that it came from, for its traces' pages. It is not stored."""

    def __init__(
        self, model: Model, spec: Spec, saved_encoder: dict[str, Any] | None = None
    ) -> None:
        super().__init__()
        self.model, self.spec = model, spec
        self.state_normalizer = Normalizer(spec.state, spec.state_periods)
        self.action_normalizer = Normalizer(spec.action, spec.action_periods)
        is_stepwise = model.actions.scaling == "stepwise"
        shape = (model.head.horizon, spec.action) if is_stepwise else spec.action
        self.chunk_normalizer = Normalizer(shape, spec.action_periods)
        """For the head's targets, which may be relative to the state."""
        self.register_buffer("state_step", torch.ones(spec.state))

        implementation = SlotVision if model.slot_cameras(spec.cameras) else DenseVision
        self.vision: Vision = implementation(model, spec, saved_encoder)
        tokens, sizes = self.vision.token_count, {"width", "layers", "expansion"}
        self.router = Router(
            len(spec.skills),
            spec.prompt_width or spec.sentence_width,
            tokens,
            **model.router.model_dump(include=sizes),
        )
        widths = Widths(spec.action, spec.proprioception, tokens, model.router.width)
        self.head = build_head(model.head, widths)
        self.critic = Critic(widths) if spec.reward else None
        self.action_critic = self._action_critic(widths) if spec.reward else None
        if spec.envelope:
            self.set_envelope(
                spec.envelope, torch.zeros(spec.envelope.known_words, spec.word_width)
            )

    def set_envelope(self, envelope: Envelope, known_words: Tensor) -> None:
        self.spec = self.spec.model_copy(update={"envelope": envelope})
        self.register_buffer("known_words", known_words.to(self.device))

    @property
    def device(self) -> torch.device:
        return self.state_step.device

    def parts(self) -> dict[Part, list[nn.Module]]:
        """The modules that a stage means by each part's name. A part may have none."""
        parts = defaultdict(list, self.vision.parts())
        parts["router"].append(self.router)
        parts["head"] += [self.head, *filter(None, [self.critic, self.action_critic])]
        return parts

    def forward(
        self,
        observation: Observation,
        language: Language,
        controls: SlotControls = NO_CONTROLS,
        forced_skill: Int[Tensor, " batch"] | None = None,
    ) -> Decision:
        """Chooses slots and a skill."""
        observation = self._normalized(observation)
        proprioception = self._proprioception(observation.state, observation.history)
        tokens, selection, task = self.vision(observation, proprioception, language, controls)
        route = self.router(tokens, forced_skill)
        condition = Condition(route.tokens, proprioception, route.skills, route.gate)
        return Decision(condition, route, selection, task)

    def sample(
        self,
        observation: Observation,
        condition: Condition,
        noise: Actions,
        prefix: Join | None = None,
        sampler: Callable[[Condition, Actions], Actions] | None = None,
    ) -> Actions:
        """Draws action chunks. `sampler` may stand in for the head's own `sample`.

        With real-time chunking they continue the `prefix`, if the head supports that.
        """
        origin = self.origin(observation.state)
        if prefix is not None and isinstance(self.head, JoiningHead):
            left = prefix.running.shape[1]
            whole = F.pad(prefix.running - origin, (0, 0, 0, noise.shape[1] - left))
            running = self.chunk_normalizer.normalize(whole)[:, :left]
            chunks = self.head.sample(condition, noise, prefix._replace(running=running))
        else:
            chunks = (sampler or self.head.sample)(condition, noise)
        return self.chunk_normalizer.unnormalize(chunks) + origin

    def origin(self, state: Float[Tensor, "batch state"]) -> Float[Tensor, "batch 1 action"]:
        """What relative actions are measured from. It is zero for the absolute ones."""
        columns = self.model.actions.relative_to or [None] * self.spec.action
        zero = state.new_zeros(len(state))
        return torch.stack([zero if c is None else state[:, c] for c in columns], -1)[:, None]

    def with_last_step(
        self, history: History, state: Float[Tensor, "1 state"], actions: Float[Tensor, "2 action"]
    ) -> History:
        """Restores the robot's present speed to a history whose newest entry is several steps old.

        A served policy sees only its requests, which give the mean speed since the last one.
        `actions` are the last two that were executed, the newer first.
        """
        if not any(rows := self.spec.bounds.last_step):
            return history
        inputs = torch.cat([actions.flatten(), state[0], state.new_ones(1)])
        weights = state.new_tensor([row or [0] * len(inputs) for row in rows])
        age = history.ages[0, 0]
        is_restored = (weights != 0).any(1) & (age > 1)
        newest = torch.where(is_restored, state - age * (weights @ inputs), history.state[:, 0])
        return history._replace(state=torch.cat([newest[:, None], history.state[:, 1:]], 1))

    def find_slots(
        self,
        images: Mapping[str, Images],
        state: Float[Tensor, "batch state"],
        expected: Slots | None = None,
    ) -> Scene:
        return self.vision.find_slots(images, self._normalized_state(state), expected)

    def forecast(
        self,
        observation: Observation,
        actions: Float[Tensor, "batch steps action"],
        selection: Selection | None = None,
    ) -> Path:
        """The slots after each action. Given a selection, its slots as if no others were there."""
        actions = self.action_normalizer.normalize(actions)
        return self.vision.forecast(self._normalized(observation), actions, selection)

    def _action_critic(self, widths: Widths) -> ActionCritic:
        """It takes each slot with its motion, or else all that the head is given."""
        thing = widths.tokens * widths.context + widths.state
        if isinstance(self.vision, SlotVision):
            thing = self.vision.world_model.slot_width + 2
        context = self.spec.state + self.spec.sentence_width
        return ActionCritic(thing, context, self.model.head.horizon * widths.action)

    def _normalized(self, observation: Observation) -> Observation:
        return observation._replace(
            state=self._normalized_state(observation.state),
            previous_action=self.action_normalizer.normalize(observation.previous_action),
        )

    def _normalized_state(self, state: Tensor) -> State:
        return self.state_normalizer.normalize(state).clamp(-MOST_STATE, MOST_STATE)

    def _proprioception(self, state: State, history: History | None) -> Proprioception:
        if history is None:
            return state
        changes = state[:, None] - self._normalized_state(history.state)
        rates = history.rates((changes / self.state_step)[:, :, None])[:, 0]
        return torch.cat([state, rates, history.known], -1)

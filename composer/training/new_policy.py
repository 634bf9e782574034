"""Makes the untrained policy for a recipe and its data."""

import json
import math

import torch

from composer.data.cache import FrameCache
from composer.data.dataset import Dataset
from composer.parts import require_room
from composer.policy.model import Policy
from composer.policy.spec import Spec
from composer.recipe.schema import Recipe
from composer.system import limits
from composer.system.console import console
from composer.training.action_kinds import how_to_hold
from composer.training.found_skills import with_found_skills
from composer.training.statistics import find_periods
from perception.clip import Clip
from perception.names import candidate_names
from perception.text import TextEncoder


def spec_of(recipe: Recipe, dataset: Dataset, frames: FrameCache, text: TextEncoder) -> Spec:
    frame, listed = dataset.example(), getattr(recipe.world, "names", None)
    spec = Spec(
        cameras={camera: shape[:2] for camera, shape in frames.image_shapes.items()},
        recorded={camera: frame["images"][camera].shape[:2] for camera in frames.image_shapes},
        action_repeat=dataset.action_repeat,
        action_offset=recipe.data.action_offset,
        state=len(frame["state"]),
        action=len(frame["action"]),
        state_names=list(dataset.state_names),
        action_names=list(dataset.action_names),
        fps=dataset.fps,
        history=recipe.execution.history,
        state_periods=find_periods(frames, frames.state) | dict.fromkeys(dataset.angles, math.tau),
        action_periods=find_periods(frames, frames.action),
        switches=dataset.switches,
        action_limit=dataset.action_limit,
        skills=recipe.skill_names,
        names=[] if listed is None else candidate_names(frames.instructions, listed),
        sentence_width=text.sentence_width,
        word_width=text.word_width,
        has_language=any(frames.instructions),
        can_plan=recipe.can_plan,
        simulator=dataset.simulator,
        simulator_options=dict(dataset.simulator_options),
        data=f"{dataset.description}, from {dataset.root}",
    )
    is_to_find = recipe.finds_skills and not recipe.init
    return with_found_skills(spec, recipe, frames) if is_to_find else spec


def with_relative_actions(recipe: Recipe, spec: Spec, frames: FrameCache) -> Recipe:
    """Taught skills describe motions, so position targets must be measured from the state."""
    if recipe.actions.relative_to or not any(s.losses.skill for s in recipe.stages.values()):
        return recipe
    followers = [h["state_column"] if "lead" in h else None for h in how_to_hold(frames, spec)]
    if set(followers) == {None}:
        return recipe
    console.print(f"For the skills' sake, actions.relative_to is set to {json.dumps(followers)}.")
    actions = recipe.actions.model_copy(update={"relative_to": followers})
    return recipe.model_copy(update={"actions": actions})


def new_policy(recipe: Recipe, spec: Spec, clip: Clip) -> Policy:
    described = recipe.router.skills
    names = [skill.name for skill in described] if isinstance(described, list) else spec.skills
    templates = recipe.router.templates
    prompts = [template.replace("{skill}", skill) for skill in names for template in templates]
    embedded = clip.sentences(prompts)
    spec = spec.model_copy(update={"prompt_width": embedded.shape[1]})
    require_room(lambda: Policy(recipe.model, spec), limits.WEIGHTS)
    torch.manual_seed(recipe.seed)
    policy = Policy(recipe.model, spec)
    policy.router.set_prompts(embedded.unflatten(0, (len(names), -1)))
    return policy

"""Finds the settings that a user asked for and that have no effect, given the other settings.

A recipe inherits keys that only some of its variants use, so that one override makes a fair swap.
The order of the settings therefore decides what becomes of a setting without effect:

- It is refused if a later file or override holds it than those that take its effect away.
- It gets a note if it stands in the same file as they do, or on the command line before them.
- It passes in silence if it is inherited or shipped, or if it only switches something off.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from composer.recipe.evaluation import Evaluation
from composer.recipe.layers import Setting
from composer.recipe.model import Model
from composer.recipe.origins import (
    is_override,
    is_shipped,
    is_stored,
    last_setting,
    matches,
    source_of,
)
from composer.recipe.schema import Recipe
from composer.recipe.sources import Sources
from composer.recipe.stages import LOSSES, REWARD_KEYS


class Rule(NamedTuple):
    """Keys are dotted, with spaces between them, and `*` stands for any stage."""

    applies: object
    """Truthy if the `keys` have no effect in this recipe."""
    keys: str
    causes: str
    """The keys that decide that. There are none if the data decides it."""
    reason: str
    remedy: str
    minor: str = ""
    """Keys that get only a note: they size a part that is not built, so nothing is missing."""

    @property
    def refusal(self) -> str:
        return f"it has no effect, since {self.reason}. {self.remedy}."


def require_effect(
    recipe: Recipe, sources: Sources, cameras: Sequence[str], more: Iterable[Rule] = ()
) -> list[str]:
    """Raises for a setting that is refused, and returns the notes. `cameras` are those in use."""
    settings, notes, seen = sources.settings, [], set()
    final = {setting.key: setting for setting in settings}.values()
    asked = [s for s in final if s.value and not (is_shipped(s) or is_stored(s))]
    groups = acting_rules(recipe, cameras), _encoder_rules(recipe, cameras), _loss_rules(recipe)
    for rule in (rule for group in (*groups, _other_rules(recipe), more) for rule in group):
        if not rule.applies:
            continue
        cause, noted = last_setting(settings, rule.causes) or settings[0], []
        for setting in (s for s in asked if matches(s, rule.keys) and s.key not in seen):
            key, is_later = ".".join(setting.key), settings.index(setting) > settings.index(cause)
            is_minor = matches(setting, rule.minor) or setting.value == "conv"
            if rule.causes and is_later and source_of(setting) != source_of(cause) and not is_minor:
                raise sources.error(key, rule.refusal)
            is_own = is_override(setting) or source_of(setting) == str(sources.path)
            if is_own and not _is_default(recipe, setting):
                seen.add(setting.key)
                noted.append(key)
        if noted:
            notes.append(f"{', '.join(noted)} will have no effect, since {rule.reason}.")
    return notes


def rollout_rule(settings: Evaluation, has_simulator: bool) -> Rule:
    names = ("split", "workers", "drop_targets", *settings.options)
    return Rule(
        not has_simulator,
        " ".join(f"evaluation.{name}" for name in names),
        "",
        "there is no simulator to roll the policy out in",
        "Leave it out, or name one in evaluation.env",
    )


def acting_rules(recipe: Model, cameras: Sequence[str]) -> Iterator[Rule]:
    """The rules that a trained policy's settings are enough to decide."""
    yield Rule(
        not recipe.head.is_random,
        "execution.noise",
        "head.kind head.spread",
        f"this {recipe.head.kind} head draws no samples",
        "Leave it out, or use a head such as diffusion or flow",
    )
    slot_keys = "world router.foresight router.endings router.octaves data.play"
    slot_keys += " router.egocentric execution.magnify execution.glance"
    yield Rule(
        not cameras,
        f"{slot_keys} encoder selector augmentation.shift",
        "",
        "the data has no camera",
        "Leave it out",
    )
    yield Rule(
        cameras and recipe.selector.kind == "global",
        slot_keys,
        "selector.kind",
        "selector.kind=global has no slots",
        "Leave it out, or set selector.kind=topk",
    )
    yield Rule(
        getattr(recipe.world, "grouping", None) == "textbook",
        "world.motion_cue world.smallest",
        "world.grouping",
        "world.grouping=textbook starts its slots from learned values",
        "Leave it out, or set world.grouping=affinity",
    )
    yield Rule(
        len(cameras) == 1,
        "data.further_side",
        "",
        "there is only one camera",
        "Use data.largest_side",
    )


def _encoder_rules(recipe: Recipe, cameras: Sequence[str]) -> Iterator[Rule]:
    causes = "selector.kind world.kind world.cameras data.cameras"
    has_dense, is_used = bool(recipe.dense_cameras(cameras)), recipe.uses_encoder(cameras)
    yield Rule(
        cameras and not has_dense and not is_used,
        "encoder",
        causes,
        f"every camera goes through slots, and world.kind={recipe.world.kind} uses no encoder",
        "Give it the cameras after the first with world.cameras=1, all cameras with "
        "selector.kind=global, or the slots with world.kind=slot_attention",
        minor="encoder.size encoder.widths encoder.stages",
    )
    yield Rule(
        cameras and not has_dense,
        "encoder.readout encoder.sharpness encoder.views augmentation.shift",
        causes,
        "it is for dense features, and every camera here goes through slots",
        "Leave it out, or set selector.kind=global",
    )
    yield Rule(
        recipe.encoder.readout == "grid",
        "encoder.sharpness",
        "encoder.readout",
        "encoder.readout=grid has no spatial softmax",
        "Leave it out, or set encoder.readout=softmax",
    )
    yield Rule(
        has_dense and not is_used,
        "encoder.name encoder.stages encoder.norm encoder.widths"
        + " encoder.kind" * (recipe.encoder.kind != "conv"),
        f"{causes} encoder.views",
        "encoder.views gives each camera a network of its own instead",
        "Change encoder.views, or set it to null",
    )


def _loss_rules(recipe: Recipe) -> Iterator[Rule]:
    kind, stages = recipe.selector.kind, recipe.stages.values()
    for name, loss in LOSSES.items():
        key = f"stages.*.losses.{name}"
        yield Rule(
            (kind != "topk" and loss.group == "selector")
            or (kind == "global" and loss.group != "policy"),
            key,
            "selector.kind",
            f"selector.kind={kind} has nothing for this loss to train",
            "Leave it out, or set selector.kind=topk",
        )
        yield Rule(
            loss.is_extra and name not in recipe.world.extra_losses,
            key,
            "world.kind",
            f"world.kind={recipe.world.kind} has no such loss",
            "Use the loss 'slots', or set world.kind=colour",
        )
        for title, stage in recipe.stages.items():
            yield Rule(
                # The skill loss also decides which skill the head is trained with.
                name != "skill" and not set(loss.trains) & set(stage.train),
                f"stages.{title}.losses.{name}",
                f"stages.{title}.train",
                f"this loss trains only {' and '.join(loss.trains)}",
                f"Add to stages.{title}.train, or move the loss to another stage",
            )

    for title, stage in recipe.stages.items():
        yield Rule(
            not stage.is_rewarded,
            " ".join(f"stages.{title}.{key}" for key in REWARD_KEYS),
            f"stages.{title}.losses",
            "this stage does not learn from rewards",
            "Leave it out, or give the loss 'value' a weight",
        )

    weighted = {name for stage in stages for name in stage.losses.weights}
    forecasts = bool(weighted & {"forecast", "next_frame"})
    learns_by_acting = recipe.router.foresight and any(
        stage.losses.action and {"world", "dynamics"} & set(stage.train) for stage in stages
    )
    for is_served, keys, needed in (
        ("hindsight" in weighted, "selector.order selector.flat selector.evidence", "hindsight"),
        ("skill" in weighted, "router.swaps", "skill"),
        (forecasts, "world.forecast_steps", "forecast"),
        (forecasts or learns_by_acting, "world.neighbours router.foresight", "forecast"),
    ):
        yield Rule(
            not is_served,
            keys,
            f"stages.*.losses.{needed}",
            f"no stage has the loss '{needed}'",
            "Leave it out, or give that loss a weight",
        )


def _other_rules(recipe: Recipe) -> Iterator[Rule]:
    head, router, augmentation = recipe.head, recipe.router, recipe.augmentation
    yield Rule(
        head.conditioning != "lora" or head.trunk == "unet",
        "head.rank",
        "head.conditioning head.trunk",
        "this head has no LoRA weights",
        "They need head.conditioning=lora, and a transformer or mlp as head.trunk",
    )
    yield Rule(
        head.trunk == "unet" and head.kind != "act",
        "head.expansion",
        "head.trunk head.kind",
        "head.trunk=unet has no feed-forward layers",
        "Change its size by head.width",
    )
    yield Rule(
        head.kind != "flow" and (head.predicts == "velocity") != (head.kind == "shortcut"),
        "head.predicts",
        "head.kind",
        f"head.kind={head.kind} has no such choice",
        "Leave it out, or set head.kind=flow",
    )
    yield Rule(
        not router.layers,
        "router.expansion",
        "router.layers",
        "router.layers is 0",
        "Leave it out, or raise router.layers",
    )
    yield Rule(
        not recipe.finds_skills,
        "data.robot data.gripper_opens",
        "router.skills stages.*.losses.skill",
        "it is for skills that are found in the data",
        "Leave it out, or set router.skills=auto and give the loss 'skill' a weight",
    )
    yield Rule(
        recipe.init,
        "data.robot data.gripper_opens",
        "init",
        "the skills are those of the policy that `init` names",
        "Leave it out",
    )
    yield Rule(
        len(recipe.skill_names) == 1,
        "router.templates stages.*.losses.orthogonality",
        "router.skills",
        "there is only one skill",
        "Leave it out, or raise router.skills",
    )
    yield Rule(
        not (augmentation.mirror or augmentation.shift),
        "augmentation.points",
        "augmentation.mirror augmentation.shift",
        "the images are neither mirrored nor shifted",
        "Leave it out, or set augmentation.mirror or augmentation.shift",
    )
    yield Rule(
        recipe.checkpoint.best_of == 1 and not (recipe.init and recipe.reward_stage),
        "checkpoint.episodes",
        "checkpoint.best_of",
        "the last checkpoint is taken without rollouts",
        "Raise checkpoint.best_of, or set evaluation.episodes",
    )
    yield Rule(
        Path(recipe.text.clip).expanduser().is_dir(),
        "text.clip_weights",
        "text.clip",
        "text.clip is a folder, which holds its own weights",
        "Leave it out",
    )
    yield Rule(
        recipe.data.root,
        "data.demonstrations data.record",
        "data.root",
        "nothing is recorded when data.root names a dataset",
        "To train on a part of it, set data.fraction",
    )


def _is_default(recipe: Recipe, setting: Setting) -> bool:
    """A run's `recipe.yaml` spells out every default, and those deserve no note."""

    def inside(section: Any, name: str) -> Any:
        return section.get(name) if isinstance(section, dict) else getattr(section, name, None)

    section, name = reduce(inside, setting.key[:-1], recipe), setting.key[-1]
    if isinstance(section, Evaluation) and name in section.options:
        return not is_override(setting)
    if not isinstance(section, BaseModel) or name not in type(section).model_fields:
        return True  # A change of kind has dropped it.
    return not is_override(setting) and setting.value == type(section).model_fields[name].default

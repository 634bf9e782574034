"""A stage's checkpoint: its name and its file."""

import hashlib
import json
import pickle
import shutil
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.plugins import TorchCheckpointIO

from composer.policy.config import require_format
from composer.policy.migrations import migrate_checkpoint
from composer.policy.model import Policy
from composer.policy.vocabulary import Vocabulary
from composer.recipe.changes import trained_settings
from composer.recipe.schema import Recipe
from composer.recipe.stages import REWARD_KEYS, WORLD_GROUPS, Checkpoint, Stage
from composer.system.atomic import replacing
from composer.system.errors import InputError

FORMAT = 3
LATER_DEFAULTS = [
    ("slots", 0),
    ("action_value", 0),
    ("arms", 1),
    ("attribution", 0),
    ("drift", 0),
    ("egocentric", False),
    ("endings", False),
    ("evidence", "dwell"),
    ("octaves", 0),
    ("predicts", "velocity"),
    ("rewordings", 0),
    ("repeats", 0),
    ("sentence", "clip"),
    ("sharpness", None),
    ("skew", False),
    ("token_dropout", 0),
    ("value", 0),
    ("error", "squared"),
]
COLOUR_KEYS = (
    *("slots", "appearance", "skew", "grouping", "iterations", "coverage", "smallest", "reach"),
    *("scenes", "rarity", "position_code", "motion_cue", "neighbours", "forecast_steps"),
)


def stage_key(recipe: Recipe, stage: Stage, earlier: str, found: Vocabulary | None = None) -> str:
    """Equal for two stages exactly when they would train the same, so that runs can share one.

    `earlier` is the key of the stage before, or for the first stage, of the data. `found` is what
    the skills mean, if they were found in the data.
    """
    own = stage.model_dump(exclude=None if stage.is_rewarded else REWARD_KEYS)
    facts = [world_key(recipe, earlier), recipe.hardware.precision, _named_by(own)]
    if not stage.losses.groups <= WORLD_GROUPS:
        facts += [
            _named_by(trained_settings(recipe.model)),
            _named_by(recipe.augmentation.model_dump()),
            [_arms(found), recipe.data.gripper_opens] if found else recipe.skill_names,
        ]
    return _digest(facts)


def reward_checkpoint(recipe: Recipe, store: Path, earlier: str) -> Path:
    """That of the stage that learns from rewards. Its world and its way of acting count too."""
    assert recipe.reward_stage
    name, stage = recipe.reward_stage
    world = [recipe.evaluation.model_dump(include={"env"}), recipe.execution.model_dump()]
    return store / f"{name}-{stage_key(recipe, stage, _digest([earlier, world]))}.ckpt"


def world_key(recipe: Recipe, earlier: str) -> str:
    """Stands for the encoder and the world model as the stage `earlier` left them."""
    encoder = recipe.encoder.model_dump(exclude={"readout", "sharpness", "views"})
    return _digest([earlier, recipe.seed, encoder, _named_by(recipe.world.model_dump())])


def _arms(found: Vocabulary) -> Any:
    """What the robot's file adds to the data. It is rounded, so that every machine agrees."""
    described = found.model_dump_json(include={"arms"})
    return json.loads(described, parse_float=lambda number: round(float(number), 4) + 0.0)


def _named_by(settings: Any) -> Any:
    """Settings that format 1 could express, as it wrote them. Its checkpoints are named by that."""
    if not isinstance(settings, dict):
        return settings
    if settings.get("kind") == "colour":
        return {key: settings[key] for key in COLOUR_KEYS}
    return {k: _named_by(v) for k, v in settings.items() if (k, v) not in LATER_DEFAULTS}


def _digest(facts: list[Any]) -> str:
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:10]


def read_checkpoint(path: Path) -> dict[str, Any]:
    try:
        checkpoint = torch.load(path, "cpu", weights_only=True)
    except (EOFError, OSError, RuntimeError, pickle.UnpicklingError) as error:
        raise InputError(
            f"{path} is damaged, or holds more than plain data. "
            "Put a whole copy there, or delete it to train its stage again."
        ) from error
    require_format(path, checkpoint.get("format"), FORMAT)
    return migrate_checkpoint(checkpoint)


class CheckpointFiles(TorchCheckpointIO):
    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        return read_checkpoint(Path(path))

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, *_: Any, **__: Any) -> None:
        with replacing(Path(path)) as file:
            try:
                torch.save(checkpoint | {"format": FORMAT}, file)
            except RuntimeError as error:  # Torch hides a full disk behind a complaint of its own.
                raise error.__context__ or error from None


def load_trained_parts(policy: Policy, stage: Stage, checkpoint: dict[str, Any]) -> None:
    """The other parts may be of another kind in the run that left this checkpoint."""
    trained = [module for part in stage.train for module in policy.parts()[part]]
    # Trained weights hold only for the normalisation that they were trained with.
    trained += [policy.state_normalizer, policy.action_normalizer]
    trained += [policy.chunk_normalizer] * ("head" in stage.train)
    for name, module in policy.named_modules():
        if module in trained:
            prefix, state = f"policy.{name}.", checkpoint["state_dict"]
            module.load_state_dict(
                {k.removeprefix(prefix): v for k, v in state.items() if k.startswith(prefix)}
            )


def copy_checkpoint(source: Path, target: Path) -> None:
    with source.open("rb") as original, replacing(target) as copy:
        shutil.copyfileobj(original, copy)


def candidates(latest: Path, steps: int, settings: Checkpoint) -> dict[int, Path]:
    """Where a stage keeps its last `best_of` checkpoints, by their step."""
    earlier = range(settings.every_steps, steps, settings.every_steps)[-settings.best_of :]
    paths = {step: latest.with_suffix(f".{step}.ckpt") for step in earlier} | {steps: latest}
    return dict(list(paths.items())[-settings.best_of :])

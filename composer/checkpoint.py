"""The `policy/` folder: safetensors and JSON, with all that inference needs and no code."""

import json
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_model, save_model
from torch import nn

from composer.errors import InputError
from composer.folders import building
from composer.policy import Policy
from composer.recipe.model import Model
from composer.spec import Spec
from composer.stored import CONFIG, FORMAT, read_config, read_json
from perception.text import TextEncoder

WEIGHTS = "policy.safetensors"
TEXT_CONFIG, TEXT_WEIGHTS = "text.json", "text.safetensors"


def save_policy(policy: Policy, text: TextEncoder, target: Path) -> None:
    config = {
        "format": FORMAT,
        "spec": policy.spec.model_dump(),
        "model": policy.model.model_dump(),
        "encoder": policy.encoder.config,
    }
    with building(target) as folder:
        (folder / CONFIG).write_text(json.dumps(config, indent=2))
        (folder / TEXT_CONFIG).write_text(json.dumps(text.config))
        save_model(policy, str(folder / WEIGHTS))
        save_model(text, str(folder / TEXT_WEIGHTS))


def load_policy(path: Path, model: Model) -> tuple[Policy, TextEncoder]:
    """`path` is a run folder, or its `policy/`. `model` is as `load_evaluation` gives it."""
    folder, config = read_config(path)
    policy = Policy(model, Spec.model_validate(config["spec"]), config["encoder"])
    text = TextEncoder(
        model.text.clip, model.text.clip_weights, model.text.words, read_json(folder / TEXT_CONFIG)
    )
    _load_weights(policy, folder / WEIGHTS)
    _load_weights(text, folder / TEXT_WEIGHTS)
    return policy, text


def _load_weights(module: nn.Module, path: Path) -> None:
    try:
        load_model(module, path)
    except (OSError, RuntimeError, SafetensorError) as error:
        raise InputError(
            f"{path} cannot be loaded: {error}\nCopy the whole policy again."
        ) from error

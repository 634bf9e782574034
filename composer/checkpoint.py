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
from perception.text import TextEncoder

FORMAT = 1
CONFIG, WEIGHTS = "policy.json", "policy.safetensors"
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


def load_policy(path: Path) -> tuple[Policy, TextEncoder]:
    """`path` is a run folder, or its `policy/`."""
    folder = path / "policy" if (path / "policy").is_dir() else path
    if not (folder / CONFIG).is_file():
        raise InputError(f"'{path}' holds no policy. Name a finished run's folder, or its policy/.")
    config = _read_json(folder / CONFIG)
    if config.get("format") != FORMAT:
        raise InputError(
            f"{folder / CONFIG} has format {config.get('format')}, "
            f"and this release reads {FORMAT}. Upgrade policy-composer."
        )
    model = Model.model_validate(config["model"])
    policy = Policy(model, Spec.model_validate(config["spec"]), config["encoder"])
    text = TextEncoder(
        model.text.clip, model.text.clip_weights, model.text.words, _read_json(folder / TEXT_CONFIG)
    )
    _load_weights(policy, folder / WEIGHTS)
    _load_weights(text, folder / TEXT_WEIGHTS)
    return policy, text


def _read_json(path: Path) -> dict:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(
            f"{path} cannot be read ({error}). Copy the whole policy again."
        ) from error


def _load_weights(module: nn.Module, path: Path) -> None:
    try:
        load_model(module, path)
    except (OSError, RuntimeError, SafetensorError) as error:
        raise InputError(
            f"{path} cannot be loaded: {error}\nCopy the whole policy again."
        ) from error

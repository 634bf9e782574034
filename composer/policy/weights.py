"""The `policy/` folder: safetensors and JSON, with all that inference needs and no code."""

import errno
import json
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from safetensors import SafetensorError
from safetensors.torch import load_file, save_model
from torch import Tensor, nn

from composer.envs.catalogue import environment_with_id
from composer.parts import at_most
from composer.policy.config import (
    CONFIG,
    COPY_AGAIN,
    FORMAT,
    TEXT_CONFIG,
    TEXT_WEIGHTS,
    WEIGHTS,
    read_json,
    read_stored,
    run_name,
)
from composer.policy.lerobot_config import LEROBOT_CONFIG, lerobot_json
from composer.policy.migrations import migrate_weights
from composer.policy.model import Policy
from composer.policy.spec import Spec
from composer.recipe.model import Model
from composer.system.atomic import building
from composer.system.errors import InputError
from perception.text import TextEncoder

Module = TypeVar("Module", bound=nn.Module)

DISCARDED = 10**8
"""The weights that a backbone may build and then leave out, such as its later stages."""


def save_policy(policy: Policy, text: TextEncoder, target: Path) -> None:
    config = {
        "format": FORMAT,
        "spec": policy.spec.model_dump(),
        "model": policy.model.model_dump(),
        "encoder": policy.vision.encoder.config,
    }
    with building(target) as folder:
        (folder / CONFIG).write_text(json.dumps(config, indent=2))
        (folder / LEROBOT_CONFIG).write_text(lerobot_json(policy.spec))
        (folder / TEXT_CONFIG).write_text(json.dumps(text.config))
        try:
            save_model(policy, str(folder / WEIGHTS))
            save_model(text, str(folder / TEXT_WEIGHTS))
        except SafetensorError as error:  # The folder took files just now, so it is writable.
            raise OSError(errno.ENOSPC, str(error), str(target)) from error
        for name in (WEIGHTS, TEXT_WEIGHTS):  # The library lets only their owner read them.
            (folder / name).chmod((folder / CONFIG).stat().st_mode)


def load_policy(path: Path, model: Model) -> tuple[Policy, TextEncoder]:
    """`path` is a run folder, or its `policy/`. `model` is as `load_evaluation` gives it."""
    folder, version, spec, _, encoder = read_stored(path)
    saved = read_json(folder / TEXT_CONFIG)
    policy = _loaded(lambda: Policy(model, _named(spec), encoder), folder / WEIGHTS, version)
    policy.run_name = run_name(path)
    return policy, _loaded(lambda: TextEncoder(saved), folder / TEXT_WEIGHTS)


def _named(spec: Spec) -> Spec:
    """A policy that was stored without names for its columns gets those of its simulator."""
    if not (world := environment_with_id(spec.simulator)):
        return spec
    names = {
        f"{kind}_names": list(known)
        for kind, known in (("state", world.state_names), ("action", world.action_names))
        if len(known) == getattr(spec, kind) and not getattr(spec, f"{kind}_names")
    }
    return spec.model_copy(update=names)


def _loaded(build: Callable[[], Module], weights: Path, version: int = FORMAT) -> Module:
    try:
        with at_most(weights.stat().st_size + DISCARDED):
            module = build()
        _load_weights(module, migrate_weights(load_file(weights), version))
    except ModuleNotFoundError as error:
        raise InputError(
            f"This policy needs the module {error.name}. Install policy-composer with all its "
            "dependencies."
        ) from error
    except (KeyError, OSError, RuntimeError, SafetensorError, TypeError, ValueError) as error:
        raise InputError(f"{weights} cannot be loaded: {error}\n{COPY_AGAIN}") from error
    return module


def _load_weights(module: nn.Module, weights: dict[str, Tensor]) -> None:
    """Strict, except that a tensor which has several names is stored under only one."""
    own = module.state_dict()
    by_address = {own[name].data_ptr(): weights[name] for name in own.keys() & weights.keys()}
    tied = {n: by_address[t.data_ptr()] for n, t in own.items() if t.data_ptr() in by_address}
    module.load_state_dict(tied | weights)

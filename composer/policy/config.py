"""Finds a `policy/` folder and reads its description. This needs no torch, so it is quick."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from composer.policy.migrations import migrate_config
from composer.policy.spec import Spec
from composer.system import limits
from composer.system.errors import InputError
from composer.system.hub_ids import first_line, is_hub_id

FORMAT = 3
CONFIG, WEIGHTS = "policy.json", "policy.safetensors"
TEXT_CONFIG, TEXT_WEIGHTS = "text.json", "text.safetensors"
FILES = (CONFIG, WEIGHTS, TEXT_CONFIG, TEXT_WEIGHTS)
"""All that inference reads."""
COPY_AGAIN = "Copy the whole policy again."


class Stored(NamedTuple):
    folder: Path
    format: int
    spec: Spec
    model: dict[str, Any]
    encoder: dict[str, Any]


def policy_folder(name: str | Path) -> Path:
    """The local folder of a policy that is named by its run folder, its `policy/` or a Hub id."""
    if is_on_hub(name):
        return _downloaded(Path(name).as_posix())
    path = Path(name).expanduser()
    folder = path / "policy" if (path / "policy").is_dir() else path
    if not (folder / CONFIG).is_file():
        raise InputError(f"'{path}' holds no policy. Name a finished run's folder, or its policy/.")
    return folder


def is_on_hub(name: str | Path) -> bool:
    """`runs/NAME` never is: said in the wrong folder, it must not fetch a stranger's policy."""
    text = name if isinstance(name, str) else name.as_posix()
    return is_hub_id(text) and not text.startswith("runs/")


def run_name(run: str | Path) -> str:
    """The Hub id, or the run folder's own name. A page that is sent on should show no path."""
    if is_on_hub(run):
        return Path(run).as_posix()
    folder = Path(run).expanduser().resolve()
    return (folder.parent if folder.name == "policy" else folder).name


def in_run(run: Path, name: str) -> Path:
    """Where a command writes by default: in the run, or for a Hub id in the working folder."""
    return Path(name) if is_on_hub(run) else run / name


def _downloaded(hub_id: str) -> Path:
    """Fetches a policy's own files and no others. Offline, it takes them from the Hub's cache."""
    from huggingface_hub import snapshot_download

    repo, _, revision = hub_id.partition("@")
    try:
        folder = Path(snapshot_download(repo, revision=revision or None, allow_patterns=[*FILES]))
    except (OSError, ValueError) as error:
        raise InputError(
            f"There is no folder '{hub_id}', and no such policy came from the Hub "
            f"({first_line(error)}). Check the name; for a private policy, run: hf auth login"
        ) from error
    if not (folder / CONFIG).is_file():
        raise InputError(
            f"'{hub_id}' on the Hub holds no policy of ours. Name one that composer.push wrote."
        )
    return folder


def read_stored(path: str | Path) -> Stored:
    file = policy_folder(path) / CONFIG
    config = read_json(file)
    require_format(file, config.get("format"), FORMAT)
    for key in ("spec", "model", "encoder"):
        if not isinstance(config.get(key), dict):
            raise InputError(f"{file} has no '{key}'. {COPY_AGAIN}")
    config = migrate_config(config)
    try:
        spec = Spec.model_validate(config["spec"])
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        raise InputError(f"{file}: spec.{key}: {first['msg']}. {COPY_AGAIN}") from None
    return Stored(file.parent, config["format"], spec, config["model"], config["encoder"])


def require_format(file: Path, found: object, newest: int) -> None:
    if found not in range(1, newest + 1):
        raise InputError(
            f"{file} has format {found}, and this release reads 1 to {newest}. "
            "Upgrade policy-composer."
        )


def read_json(path: Path) -> dict[str, Any]:
    try:
        limits.require_within(path.stat().st_size, limits.JSON_BYTES, "it", "bytes")
        level = [content := json.loads(path.read_bytes())]
        for _ in range(limits.NESTING):
            parts = (v.values() if isinstance(v, dict) else v for v in level)
            level = [v for part in parts for v in part if isinstance(v, dict | list)]
        if level or not isinstance(content, dict):
            raise ValueError(f"it must be an object of at most {limits.NESTING} levels")
    except (OSError, RecursionError, TypeError, ValueError) as error:
        raise InputError(f"{path} cannot be read ({error}). {COPY_AGAIN}") from error
    return content

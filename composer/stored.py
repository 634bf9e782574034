"""Finds a `policy/` folder and reads its description. This needs no torch, so it is quick."""

import json
from pathlib import Path
from typing import Any

from composer.errors import InputError

FORMAT = 1
CONFIG = "policy.json"


def read_config(path: Path) -> tuple[Path, dict[str, Any]]:
    """`path` is a run folder, or its `policy/`. Returns the latter, and what it says."""
    folder = path / "policy" if (path / "policy").is_dir() else path
    if not (folder / CONFIG).is_file():
        raise InputError(f"'{path}' holds no policy. Name a finished run's folder, or its policy/.")
    config = read_json(folder / CONFIG)
    if config.get("format") != FORMAT:
        raise InputError(
            f"{folder / CONFIG} has format {config.get('format')}, "
            f"and this release reads {FORMAT}. Upgrade policy-composer."
        )
    return folder, config


def read_json(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(
            f"{path} cannot be read ({error}). Copy the whole policy again."
        ) from error

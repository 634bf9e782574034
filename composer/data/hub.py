"""Datasets that are named by their id on the Hugging Face Hub."""

import re
from pathlib import Path

from composer.errors import InputError


def is_hub_id(name: str) -> bool:
    """`owner/name`, unless `owner` is a folder here."""
    found = re.fullmatch(r"(\w[\w.-]*)/\w[\w.-]*", name, re.ASCII)
    return found is not None and not Path(found[1]).exists()


def downloaded(name: str) -> Path:
    """Into the Hub's own cache, from which it also opens offline."""
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(name, repo_type="dataset"))
    except (OSError, ValueError) as error:
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        raise InputError(
            f"There is no folder '{name}', and no such dataset came from the Hub ({reason}). "
            "Check the name; for a private dataset, run: hf auth login"
        ) from error

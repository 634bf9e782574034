"""Datasets that are named by their id on the Hugging Face Hub."""

from pathlib import Path

from composer.system.errors import InputError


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

"""Finds a dataset by its id on the Hugging Face Hub, in the places where LeRobot looks."""

import os
from pathlib import Path

from composer.data.lerobot_index import INFO, VERSIONS
from composer.system.errors import InputError


def resolve_hub_id(name: str) -> Path:
    """The folder of `owner/name` or `owner/name@revision`.

    Without a revision, the user's own copy comes first, since LeRobot records and edits there.
    Then comes the tag of the newest format that we read, and the default branch only after those.
    """
    from huggingface_hub.constants import HF_HOME

    repo, _, revision = name.partition("@")
    own = Path(os.environ.get("HF_LEROBOT_HOME") or Path(HF_HOME, "lerobot"), repo).expanduser()
    # LeRobot also leaves folders there that hold only a dataset's metadata.
    if not revision and (own / INFO).is_file() and any(own.glob("data/*")):
        return own
    try:
        return _download(repo, [revision] if revision else [*reversed(VERSIONS), "main"])
    except (OSError, ValueError) as error:
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        raise InputError(
            f"There is no folder '{name}', and no such dataset came from the Hub ({reason}). "
            "Check the name; for a private dataset, run: hf auth login"
        ) from error


def _download(repo: str, revisions: list[str]) -> Path:
    """The first revision that exists. Offline, it is the first that the Hub's cache holds."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import LocalEntryNotFoundError, RevisionNotFoundError

    offline: Exception | None = None
    for revision in revisions:
        try:
            return Path(
                snapshot_download(
                    repo, repo_type="dataset", revision=revision, local_files_only=bool(offline)
                )
            )
        except RevisionNotFoundError:
            continue
        except LocalEntryNotFoundError as error:
            offline = offline or error
    raise offline or ValueError(f"it has no revision {' or '.join(revisions)}")

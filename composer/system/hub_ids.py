"""Tells an id on the Hugging Face Hub from a path."""

import re
from pathlib import Path

HUB_ID = re.compile(r"(\w[\w.-]*)/\w[\w.-]*(@[\w./-]+)?", re.ASCII)


def is_hub_id(name: str) -> bool:
    """Whether this is `owner/name` where `owner` is no folder here, or `owner/name@revision`."""
    found = HUB_ID.fullmatch(name)
    return found is not None and not Path(name if found[2] else found[1]).exists()


def first_line(error: Exception) -> str:
    """The Hub's errors go on for paragraphs."""
    return str(error).strip().partition("\n")[0].rstrip(".")

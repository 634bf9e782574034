"""Where files go, and how a folder appears whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count, filterfalse, takewhile
from pathlib import Path

from platformdirs import user_cache_path

from composer.errors import InputError


def cache_folder() -> Path:
    return Path(os.environ.get("COMPOSER_CACHE") or user_cache_path("policy-composer")).expanduser()


def is_taken(path: Path) -> bool:
    return path.exists() and (not path.is_dir() or any(path.iterdir()))


def first_free(path: Path) -> Path:
    return next(filterfalse(is_taken, _numbered(path)))


def last_taken(path: Path) -> Path:
    """The folder that `first_free` gave last, or `path` if there is none."""
    return [path, *takewhile(is_taken, _numbered(path))][-1]


def _numbered(path: Path) -> Iterator[Path]:
    """`path`, then `path-2`, `path-3` and so on."""
    yield path
    yield from (path.with_name(f"{path.name}-{number}") for number in count(2))


def require_free(path: Path, remedy: str = "Name a new folder with --out.") -> None:
    """Checks that `path` holds nothing and could be written, without creating it."""
    if is_taken(path):
        raise InputError(f"'{path}' exists already. {remedy}")
    parent = next(folder for folder in path.absolute().parents if folder.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise InputError(f"'{parent}' is not a folder that can be written. Choose another --out.")


def earlier_run(path: Path | None) -> Path | None:
    """Checks what was given to --reuse."""
    if path and not (path.expanduser() / "recipe.yaml").is_file():
        raise InputError(f"'{path}' holds no run to reuse. Name a folder that composer.fit wrote.")
    return path and path.expanduser()


@contextmanager
def building(target: Path) -> Iterator[Path]:
    """Yields a scratch folder that becomes `target` if the block ends well."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=target.parent) as scratch:
        folder = Path(scratch, "content")
        folder.mkdir()
        yield folder
        if not is_taken(target):  # Else another process has built the same thing meanwhile.
            folder.rename(target)


def require_space(folder: Path, size: int, remedy: str) -> None:
    free = shutil.disk_usage(folder).free
    if size > free:
        raise InputError(
            f"{size / 1e9:.1f} GB are needed in '{folder}', "
            f"and {free / 1e9:.1f} GB are free. {remedy}"
        )

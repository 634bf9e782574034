"""Where files go, and who may write there."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count, filterfalse, takewhile
from pathlib import Path

from platformdirs import user_cache_path

from composer.system.errors import InputError

LOCK, UNFINISHED = ".lock", ".unfinished"
NAME_ANOTHER = "Name a new folder with --out."


def cache_folder() -> Path:
    return Path(os.environ.get("COMPOSER_CACHE") or user_cache_path("policy-composer")).expanduser()


def user_path(text: str) -> Path:
    """A path with `~` expanded, which a shell does not do in `--out=~/runs` or in quotes."""
    return Path(text).expanduser()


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


def require_free(path: Path, remedy: str = NAME_ANOTHER) -> None:
    """Checks that `path` holds nothing and could be written, without creating it."""
    if is_taken(path):
        raise InputError(f"'{path}' exists already. {remedy}")
    parent = next(folder for folder in path.absolute().parents if folder.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise InputError(f"'{parent}' is not a folder that can be written. Choose another --out.")


def is_blank(folder: Path) -> bool:
    """Whether it holds no more than a command that was killed at its start would leave."""
    return not folder.is_file() and all(
        path.name == LOCK or path.suffix == UNFINISHED for path in folder.glob("*")
    )


@contextmanager
def claimed(
    named: Path | None, default: Path, resume: bool = False, remedy: str = NAME_ANOTHER
) -> Iterator[Path]:
    """Yields the folder that a command writes to, locked. If it stays empty, it is removed."""
    from filelock import FileLock, Timeout

    while True:
        folder = named or (last_taken if resume else first_free)(default)
        if not (folder.is_dir() and (resume or named is None)):
            require_free(folder, remedy)
        made = list(filterfalse(Path.exists, (folder, *folder.parents)))
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / LOCK, blocking=False)
        try:
            lock.acquire()
            break
        except Timeout:
            if named or resume:
                raise InputError(
                    f"Another process is writing '{folder}'. Wait for it, or stop it."
                ) from None
    try:
        yield folder
    finally:
        # Windows cannot remove a held file. There, filelock itself removes it on release.
        with suppress(FileNotFoundError, PermissionError):
            (folder / LOCK).unlink()
        lock.release()
        with suppress(OSError):
            for path in made:
                path.rmdir()


def require_run(path: Path | None) -> None:
    """Checks that the folder given to --reuse holds a run."""
    if path and not (path / "recipe.yaml").is_file():
        raise InputError(f"'{path}' holds no run to reuse. Name a folder that composer.fit wrote.")

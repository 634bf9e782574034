"""Files and folders that appear whole or not at all, whenever their writer is killed."""

import glob
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from composer.system.console import console
from composer.system.errors import InputError
from composer.system.folders import UNFINISHED, first_free, is_taken


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yields a file that takes the place of `path` if the block ends well."""
    unfinished = path.with_name(path.name + UNFINISHED)
    try:
        with unfinished.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


def write_whole(path: Path, text: str) -> None:
    """Writes `text` as UTF-8, in one atomic replacement."""
    with replacing(path) as file:
        file.write(text.encode())


@contextmanager
def building(target: Path) -> Iterator[Path]:
    """Yields a scratch folder that becomes `target` if the block ends well."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(UNFINISHED, f".{target.name}.", target.parent) as scratch:
        folder = Path(scratch, "content")
        folder.mkdir()
        yield folder
        if is_taken(target):
            _move_folder(folder, beside := first_free(target))
            raise InputError(f"Another process has written '{target}'. This one's is '{beside}'.")
        _move_folder(folder, target)


def _move_folder(source: Path, target: Path) -> None:
    with suppress(FileNotFoundError):
        target.rmdir()  # Windows renames nothing onto a folder, even an empty one.
    source.rename(target)


def remove_whole(folder: Path) -> None:
    """Removes a folder, if it is there. A kill leaves no half of it under its own name."""
    if folder.exists():
        scratch = tempfile.mkdtemp(UNFINISHED, f".{folder.name}.", folder.parent)
        folder.rename(Path(scratch, "content"))
    sweep(folder)


def sweep(target: Path) -> None:
    """Removes the scratch folders that killed processes left while they built `target`."""
    for scratch in target.parent.glob(f".{glob.escape(target.name)}.*{UNFINISHED}"):
        shutil.rmtree(scratch)


@contextmanager
def in_turn(target: Path) -> Iterator[None]:
    """Lets one process at a time see whether the cache has `target`, and build it if not."""
    from filelock import FileLock, Timeout

    target.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(target.with_name(f".{target.name}.lock"))
    try:
        lock.acquire(timeout=1)
    except Timeout:
        console.print(f"Waiting for another process to finish '{target}'.")
        lock.acquire()
    try:
        sweep(target)
        yield
    finally:
        lock.release()


def require_space(folder: Path, size: int, remedy: str) -> None:
    free = shutil.disk_usage(folder).free
    if size > free:
        raise InputError(
            f"{size / 1e9:.1f} GB are needed in '{folder}', "
            f"and {free / 1e9:.1f} GB are free. {remedy}"
        )

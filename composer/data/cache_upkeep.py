"""Removes the cache's dead entries, but never one that a running process uses.

An entry is a folder or a file. Each process that uses one holds a lock on a file of its own beside
it, its lease, which the operating system releases however that process ends.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from filelock import FileLock, Timeout

from composer.system.atomic import remove_whole, sweep
from composer.system.folders import UNFINISHED

KEPT_UNUSED = 30 * 24 * 3600
"""Seconds after its last use at which any entry counts as dead."""


class Lease:
    """Keeps an entry from being removed while this object lives. Take it inside `in_turn`."""

    def __init__(self, entry: Path) -> None:
        _leases(entry).mkdir(exist_ok=True)
        is_leased(entry)  # Clears away the leases of processes that have ended.
        self._lock = FileLock(_leases(entry) / uuid4().hex, thread_local=False)
        self._lock.acquire()


def mark_used(entry: Path) -> None:
    """Takes the place of a lease, for an entry that is read whole inside `in_turn`."""
    _leases(entry).mkdir(exist_ok=True)
    _leases(entry).touch()


def is_leased(entry: Path) -> bool:
    held = False
    for path in list(_leases(entry).glob("*")):
        try:
            with FileLock(path, blocking=False):
                pass
            path.unlink(missing_ok=True)
        except (PermissionError, Timeout):
            held = True
    return held


def discard(entry: Path) -> bool:
    """Removes an entry unless it is in use, and says whether it is gone. Call it in `in_turn`."""
    if not is_leased(entry):
        # Windows refuses to move a folder with a mapped file, so the entry then stays whole.
        with suppress(OSError):
            remove_whole(entry)
            _leases(entry).rmdir()
    return not entry.exists()


def remove_dead(folder: Path, is_outdated: Callable[[Path], bool] = lambda _: False) -> None:
    """Removes the outdated and the long unused entries, and what killed builders left."""
    names = {
        path.name[1:].rsplit(".", 2)[0] if path.suffix == UNFINISHED else path.name
        for path in folder.glob("*")
        if path.suffix == UNFINISHED or not path.name.startswith(".")
    }
    for entry in (folder / name for name in sorted(names)):
        # This is the lock of `in_turn`. If it is held, the entry is being built or opened.
        with suppress(OSError), FileLock(folder / f".{entry.name}.lock", blocking=False):
            sweep(entry)
            if time.time() - _last_use(entry) > KEPT_UNUSED or is_outdated(entry):
                discard(entry)


def _last_use(entry: Path) -> float:
    """Each new lease changes the time of the folder of leases."""
    return (_leases(entry) if _leases(entry).exists() else entry).stat().st_mtime


def _leases(entry: Path) -> Path:
    return entry.with_name(f".{entry.name}.leases")

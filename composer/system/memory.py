"""How much memory this process may use."""

import os
import sys
from contextlib import suppress
from pathlib import Path

CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def memory_bytes() -> int:
    """The machine's memory, or its container's limit if that is lower."""
    if sys.platform == "win32":  # It refuses an allocation that it cannot back, and kills nobody.
        return sys.maxsize
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for path in CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # No such file, or "max".
            limits.append(int(Path(path).read_bytes()))
    return min(limits)

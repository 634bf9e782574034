"""Keeps scripted demonstrations in the cache, so that each set is recorded once."""

import hashlib
import inspect
from collections.abc import Sequence
from pathlib import Path

from composer.envs.base import RecordableEnvironment
from composer.system.atomic import in_turn
from composer.system.folders import cache_folder

SHARED_CODE = ("cameras.py", "conventions.py")
"""Beside an environment's own code, these decide what a recording holds."""


def cached_recording(
    environment: RecordableEnvironment, episodes: int, cameras: Sequence[str] | None
) -> Path:
    """The recording's folder. It is recorded again whenever the environment's code changes."""
    cameras = sorted(cameras or environment.cameras)
    name = [environment.id.rpartition("/")[2], str(episodes), *cameras, _code_version(environment)]
    out = cache_folder() / "recordings" / "-".join(name)
    with in_turn(out):
        if not out.exists():
            environment.record(out, episodes, 0, cameras)
    return out


def _code_version(environment: RecordableEnvironment) -> str:
    module = Path(inspect.getfile(type(environment)))
    own = module.parent.rglob("*") if module.with_name("__init__.py").exists() else [module]
    files = sorted(path for path in own if path.is_file() and "__pycache__" not in path.parts)
    files += [Path(__file__).with_name(name) for name in SHARED_CODE]
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()[:8]

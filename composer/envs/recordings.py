"""Keeps demonstrations that were recorded or drawn in the cache, so that each set is made once."""

import hashlib
import inspect
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from composer.data import calvin_writer, hdf5_writer, replay_buffer
from composer.data.cache_upkeep import Lease, remove_dead
from composer.envs.base import DrawingEnvironment, RecordableEnvironment
from composer.system.atomic import building, in_turn
from composer.system.folders import cache_folder
from composer.system.processes import in_processes

SHARED_CODE = ("cameras.py", "conventions.py")
"""Beside an environment's own code, these decide what a recording holds."""
WRITERS = (calvin_writer, hdf5_writer, replay_buffer)

_in_use: dict[Path, Lease] = {}
"""A recording stays leased until this process ends."""


def cached_recording(
    environment: RecordableEnvironment, episodes: int, cameras: Sequence[str] | None
) -> Path:
    """The recording's folder. It is recorded again whenever the environment's code changes."""
    cameras = sorted(cameras or environment.cameras)
    name, version = environment.id.rpartition("/")[2], _code_version(environment)
    out = cache_folder() / "recordings" / "-".join([name, str(episodes), *cameras, version])
    of_other_code = re.compile(rf"{re.escape(name)}-\d+-(.*-)?(?!{version})[0-9a-f]{{8}}")
    remove_dead(out.parent, lambda entry: bool(of_other_code.fullmatch(entry.name)))
    with in_turn(out):
        if not out.exists():
            environment.record(out, episodes, 0, cameras)
        _in_use[out] = Lease(out)
    return out


def cached_drawing(environment: DrawingEnvironment, source: Path) -> Path:
    """The folder that holds the demonstrations of `source` with their images."""
    with source.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()[:16]
    name = f"{environment.id.rpartition('/')[2]}-drawn{environment.drawing_version}-{digest}"
    out = cache_folder() / "recordings" / name
    remove_dead(out.parent)
    with in_turn(out):
        if not out.exists():
            environment.require_installed()
            episodes = range(environment.undrawn(source))
            drawn = in_processes(partial(environment.draw, source), episodes, "Drawing images")
            with building(out) as folder:
                origin = {"environment": environment.id}
                hdf5_writer.write_demonstrations(folder / "drawn.hdf5", origin, drawn)
        _in_use[out] = Lease(out)
    return out


def _code_version(environment: RecordableEnvironment) -> str:
    module = Path(inspect.getfile(type(environment)))
    own = module.parent.rglob("*") if module.with_name("__init__.py").exists() else [module]
    files = sorted(path for path in own if path.is_file() and "__pycache__" not in path.parts)
    files += [Path(__file__).with_name(name) for name in SHARED_CODE]
    files += [Path(inspect.getfile(writer)) for writer in WRITERS]
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()[:8]

"""Demonstrations from the worlds that have a scripted expert."""

import hashlib
from importlib import import_module
from pathlib import Path

from composer.atomic import in_turn
from composer.envs.catalogue import BUILT_IN, TABLETOPS
from composer.folders import cache_folder


def record(world: str, out: Path, episodes: int, seed: int, **options: object) -> None:
    entry = BUILT_IN[world]
    if entry.simulator in TABLETOPS:
        options["simulator"] = entry.simulator
    import_module(entry.recorder).record(out, episodes, seed, **options)


def cached_recording(world: str, episodes: int, cameras: list[str] | None) -> Path:
    """Records once for each version of the world. The tabletops draw only the `cameras`."""
    entry = BUILT_IN[world]
    chosen = sorted(cameras or []) if entry.simulator in TABLETOPS else []
    package = Path(__file__).with_name(entry.recorder.split(".")[-2])
    files = (path for path in package.rglob("*") if "__pycache__" not in path.parts)
    sources = sorted(path for path in files if path.is_file())
    version = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:8]
    out = cache_folder() / "recordings" / "-".join([world, str(episodes), *chosen, version])
    with in_turn(out):
        if not out.exists():
            record(world, out, episodes, 0, **({"cameras": tuple(chosen)} if chosen else {}))
    return out

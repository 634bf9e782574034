"""Demonstrations from the worlds that have a scripted expert."""

import hashlib
from importlib import import_module
from pathlib import Path

from composer.atomic import in_turn
from composer.envs.catalogue import BUILT_IN
from composer.folders import cache_folder


def record(world: str, out: Path, episodes: int, seed: int, **options: object) -> None:
    import_module(BUILT_IN[world].recorder).record(out, episodes, seed, **options)


def cached_recording(world: str, episodes: int, cameras: list[str] | None) -> Path:
    """Records once for each version of the world. The tabletop draws only the `cameras`."""
    chosen = sorted(cameras or []) if world == "tabletop" else []
    sources = sorted(path for path in Path(__file__).with_name(world).iterdir() if path.is_file())
    version = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:8]
    out = cache_folder() / "recordings" / "-".join([world, str(episodes), *chosen, version])
    with in_turn(out):
        if not out.exists():
            record(world, out, episodes, 0, **({"cameras": tuple(chosen)} if chosen else {}))
    return out

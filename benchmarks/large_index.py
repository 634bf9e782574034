"""Time and memory from opening a CALVIN folder to its first batch, once it is cached.

python benchmarks/large_index.py FRAMES FOLDER

It makes the folder, with as many annotated windows to a frame as CALVIN's ABCD split has. Its
frames are hard links to a few tiny ones, so that millions fit on any disk. So that filling the
cache takes minutes, each of those is decoded only once, and the first start's time means nothing.
"""

import os
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path

STARTED = time.monotonic()
WINDOW, FRAMES_A_WINDOW, STREAM, LINKS = 65, 100, 50_000, 50_000


calvin = import_module("composer.data.calvin")  # After the clock has started.


def generate(frames: int, root: Path) -> None:
    import numpy as np

    from composer.data.calvin import STREAMS, frame_path
    from composer.data.calvin_writer import write_frame, write_index
    from composer.data.dataset import Frame, Span

    (split := root / "training").mkdir(parents=True)
    rng, kinds = np.random.default_rng(0), max(2, frames // LINKS + 1)
    for number in range(kinds):
        images = {
            name: rng.integers(256, size=(16, 16, 3), dtype="u1") for name in ("static", "wrist")
        }
        write_frame(split, number, Frame(images=images, state=rng.random(15), action=rng.random(7)))
    originals = [str(frame_path(split, number)) for number in range(kinds)]
    for number in range(kinds, frames):
        os.link(originals[number % kinds], f"{split}/episode_{number:07d}.npz")
    starts = rng.integers(frames - WINDOW, size=frames // FRAMES_A_WINDOW)
    starts = np.minimum(starts, starts // STREAM * STREAM + STREAM - WINDOW).tolist()
    spans = [Span(range(start, start + WINDOW), f"task {start % 389}") for start in starts]
    write_index(split, spans, [""] * len(spans), {})
    (split / "recording.json").unlink()
    np.save(split / STREAMS, [(n, min(n + STREAM, frames) - 1) for n in range(0, frames, STREAM)])


def start(root: str) -> None:
    """The real command, stopped at its first batch."""
    from composer import fit
    from composer.training.stage import StageModule

    def report(*_: object) -> None:
        status = dict(
            line.split(":") for line in Path("/proc/self/status").read_text().splitlines()
        )
        own, peak = (int(status[name].split()[0]) // 1024 for name in ("RssAnon", "VmHWM"))
        print(f"First batch after {time.monotonic() - STARTED:.1f} s: {own} MB, peak {peak} MB")
        sys.stdout.flush()
        os._exit(0)

    StageModule.training_step = report
    settings = ["data.play=0", "evaluation.episodes=0", "hardware.workers=0"]
    fit.main(["sdp_calvin", f"data.root={root}", *settings, "--out", f"{root}/run-{os.getpid()}"])


def read_once(path: str, cameras: list[str]) -> object:
    if (inode := Path(path).stat().st_ino) not in decoded:
        decoded[inode] = read(path, cameras)
    return decoded[inode]


# Also in the processes that fill the cache, which import this file.
read, decoded, calvin._read = calvin._read, {}, read_once

if __name__ == "__main__" and len(sys.argv) == 2:
    start(sys.argv[1])
elif __name__ == "__main__":
    if not Path(sys.argv[2]).exists():
        generate(int(sys.argv[1]), Path(sys.argv[2]))
    for _ in range(2):
        subprocess.run([sys.executable, __file__, sys.argv[2]], check=True)

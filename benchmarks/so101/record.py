"""Records the scripted operator's demonstrations, as a dataset that LeRobot itself writes."""

import argparse
import pickle
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryFile

from benchmarks.so101 import FPS
from benchmarks.so101.arm import JOINTS
from benchmarks.so101.cameras import CAMERAS, HEIGHT, WIDTH
from benchmarks.so101.env import SO101Env
from benchmarks.so101.teleoperator import demonstrate
from composer.system.atomic import building
from composer.system.command import run_command
from composer.system.console import console, track
from composer.system.errors import InputError
from composer.system.folders import require_free, user_path

COLUMNS = [f"{joint}.pos" for joint in JOINTS]
WRITER = Path(__file__).with_name("lerobot_writer.py")
LOG_LINES_SHOWN = 5


def messages(env: SO101Env, episodes: int) -> Iterator[object]:
    """What the writer reads. The tasks take turns, and a failed episode is recorded again."""
    yield FPS, dict.fromkeys(COLUMNS, float), dict.fromkeys(CAMERAS, (HEIGHT, WIDTH, 3))
    for number in track(range(episodes), "Recording", episodes):
        # Seeds that differ by `episodes` have the same task.
        attempts = (demonstrate(env.simulator, seed) for seed in count(number, episodes))
        seed, actions, *_ = next(attempt for attempt in attempts if attempt.success)
        yield len(actions)
        seen, _ = env.reset(seed=seed)
        for action in actions:
            state, target = (dict(zip(COLUMNS, v, strict=True)) for v in (seen["state"], action))
            yield state | seen["images"], target, seen["instruction"]
            seen, *_, info = env.step(action)
        assert info["success"], "The recorded actions alone must do the task."
    yield 0


def write(stream: Iterable[object], python: str, out: Path) -> None:
    remedy = "--lerobot-python must name the Python of an environment with LeRobot 0.7.1 or later."
    if not shutil.which(python):
        raise InputError(f"'{python}' cannot be run. {remedy}")
    with building(out) as folder, TemporaryFile("w+", errors="replace") as log:
        folder.rmdir()  # LeRobot insists on making it.
        command = [python, "-I", WRITER, folder]
        writer = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=log)
        with suppress(BrokenPipeError), writer:
            try:
                for message in stream:
                    pickle.dump(message, writer.stdin)
            except BaseException:
                writer.kill()
                raise
        if writer.returncode:
            log.seek(0)
            said = "".join(log.readlines()[-LOG_LINES_SHOWN:])
            raise InputError(f"LeRobot's writer failed:\n{said}{remedy}")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.so101.record", description=__doc__)
    parser.add_argument("--lerobot-python", type=user_path, required=True, metavar="PATH")
    parser.add_argument("--out", type=user_path, required=True, metavar="DATA")
    parser.add_argument("--episodes", type=int, default=50, metavar="N", help="for each task")
    parser.add_argument("--task", help="default: banana, apple and blue block in turn")
    options = parser.parse_args()
    if options.episodes < 1:
        parser.error("--episodes must be at least 1")
    require_free(options.out)
    with SO101Env(task=options.task, split="train") as env:
        episodes = options.episodes * len(env.simulator.tasks)
        write(messages(env, episodes), str(options.lerobot_python), options.out)
    console.print(f"Wrote {episodes} episodes to '{options.out}'.")


if __name__ == "__main__":
    run_command(main)

"""Times every command and the Python interface on a job, and on one ten times as large.

python benchmarks/commands.py RUN

RUN is a run of the default recipe. Memory is the peak of the largest single process.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RUN = str(Path(sys.argv[1]).absolute())
STEPS = {"world": 15, "dynamics": 5, "policy": 80}
ACT = """
import sys, composer
policy, data = composer.load(sys.argv[1]), composer.open_dataset(sys.argv[2])
for episode in data:
    policy.reset()
    for frame in episode:
        policy.act(frame)
"""
SERVE = """
import subprocess, sys, composer
from composer.serving.wire import pack
from websockets.sync.client import connect
command = [sys.executable, "-u", "-m", "composer.serve", sys.argv[1], "--port", "0"]
with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
    frame = composer.open_dataset("data-1")[0][0]
    seen = {"observation/image": frame["images"]["static"], "observation/state": frame["state"]}
    with connect(server.stdout.readline().split()[-1], proxy=None) as client:
        client.recv()
        for _ in range(int(sys.argv[2])):
            client.send(pack(seen | {"prompt": frame["instruction"]}))
            assert isinstance(client.recv(), bytes)
    server.terminate()
"""
LONG_EPISODE = """
import sys, composer
from pathlib import Path
from composer.data.calvin_writer import write_frame, write_index
from composer.data.dataset import Span
frames, length, out = list(composer.open_dataset("data-1")[0]), int(sys.argv[1]), Path(sys.argv[2])
out.mkdir()
for n in range(length):
    write_frame(out, n, frames[n % len(frames)])
write_index(out, [Span(range(length), "lift")], ["lift"], {"environment": "composer/Tabletop-v1"})
"""


def command(name: str, *words: object) -> list[object]:
    return ["-m", f"composer.{name}", *words]


def jobs(size: int) -> dict[str, list[object]]:
    data, long, episodes = f"data-{size}", f"long-{size}", 40 * size
    steps = [f"stages.{stage}.steps={count * size}" for stage, count in STEPS.items()]
    steps += [f"world.frames={4 * size}"]
    fit = command(
        "fit", "sdp_calvin", f"data.demonstrations={episodes}", *steps, "evaluation.episodes=0"
    )
    return {
        "record, 40 episodes": command(
            "record", "tabletop-v1", "--episodes", episodes, "--out", data
        ),
        "check, those": command("check", data),
        "fit, recording 40 episodes, labelling 4 frames, 100 steps": fit,
        "evaluate, 10 episodes": command(
            "evaluate", RUN, "evaluation.split=tune", "--episodes", 10 * size, "--out", f"e{size}"
        ),
        "explain, 100 steps": command("explain", RUN, "--data", long, "--out", f"x{size}"),
        "serve, 200 requests": ["-c", SERVE, RUN, 200 * size],
        "load and act, 100 steps": ["-c", ACT, RUN, long],
    }


def timed(words: list[object], status: int = 0) -> str:
    started = time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen([sys.executable, *map(str, words)], stdout=log, stderr=log)
        _, ended, used = os.wait4(process.pid, 0)
        if os.waitstatus_to_exitcode(ended) != status:
            log.seek(0)
            sys.exit(log.read())
    return f"{time.perf_counter() - started:.1f} s, {used.ru_maxrss / 1e6:.2f} GB"


with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)
    os.environ["COMPOSER_CACHE"] = str(Path(scratch, "cache"))
    print("--help:", timed(command("fit", "--help")))
    print("A typo:", timed(command("fit", "sdp_calvin", "head.knid=flow"), status=2))
    print("composer.load:", timed(["-c", f"import composer; composer.load({RUN!r})"]))
    print("\n| Job | As named | Ten times that |\n|---|---|---|")
    small, large = jobs(1), jobs(10)
    for name in small:
        if name.startswith("explain"):
            for size in (1, 10):
                timed(["-c", LONG_EPISODE, 100 * size, f"long-{size}"])
        print(f"| {name} | {timed(small[name])} | {timed(large[name])} |", flush=True)

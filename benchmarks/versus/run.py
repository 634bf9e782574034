"""Times us beside the newest LeRobot: on the same data and threads, one after the other.

LeRobot gets an environment of its own, and the best of its settings for each piece of work. Its
video decoder needs FFmpeg's libraries, and its compilation a C++ compiler.
"""

import argparse
import json
import os
import re
import resource
import shutil
import subprocess
import sys
from functools import cached_property
from itertools import product
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import settings
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import composer
from composer.data.images import resized
from composer.system.devices import uses_bf16

HERE = Path(__file__).parent
BATCH, STEPS, WARM_UP = 32, 6, 3
PRECISIONS = ["fp32", *["bf16"] * uses_bf16("auto", torch.device("cpu"))]
"""Emulated bf16 is far slower than fp32 for both."""


class Bench:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options, self.work = options, options.work.absolute()
        self.environment = os.environ | {
            "OMP_NUM_THREADS": str(options.threads),
            "COMPOSER_CACHE": str(self.work / "cache"),
            "CUDA_VISIBLE_DEVICES": "",
        }
        self.peer = self.work / "lerobot/bin"
        if not (self.peer / "lerobot-train").exists():
            subprocess.run([options.python, "-m", "venv", self.peer.parent], check=True)
            subprocess.run([self.peer / "pip", "install", settings.REQUIREMENT], check=True)
        print(self.theirs("pip", "show", "lerobot").splitlines()[1], "of LeRobot")

    def models(self) -> None:
        for name, model in settings.MODELS.items():
            if name in self.options.models:
                self._training(name, model)
                self._latency(name, model)

    def loading(self) -> None:
        demonstrations = self._fresh("demonstrations")
        self.ours("-m", "composer.record", "tabletop", "--episodes", 100, "--out", demonstrations)
        videos = self._converted(demonstrations, "video", {"static": 200, "wrist": 84})
        self._fresh("cache")
        ours = self.our_job("loading", videos, BATCH, 2000)
        theirs = {f"{n} workers": self.their_job("loading", videos, BATCH, 60, n) for n in (0, 4)}
        report("Loading video, samples/s", {"cached": ours["rate"]}, theirs)
        size = sum(path.stat().st_size for path in videos.rglob("*") if path.is_file())
        print(f"  The first pass reads {ours['first_pass']:.0f} frames/s.", end=" ")
        print(f"The cache takes {ours['bytes'] / 1e6:.0f} MB, the dataset {size / 1e6:.0f} MB.")

    def pusht(self) -> None:
        episodes, steps = self.options.episodes, self.options.peer_steps
        self._fresh("cache")
        before, run = cpu_seconds(), self._fit("pusht", *settings.OUR_PUSHT)
        seconds = cpu_seconds() - before
        self.ours("-m", "composer.evaluate", run, "--episodes", episodes)
        ours = json.loads((run / "evaluation/results.json").read_bytes())
        print(f"Push-T, ours: {ours['success']:.1%} of {episodes} after {seconds:.0f} CPU seconds")
        flags = [f"--dataset.root={self._their_pusht}", f"--steps={steps}", *settings.THEIR_PUSHT]
        before, _ = cpu_seconds(), self._train(*flags, f"--save_freq={steps // 2}")
        seconds = cpu_seconds() - before
        for saved in sorted(self.work.glob("their-run/checkpoints/[0-9]*")):
            found = self.their_job("pusht", saved / "pretrained_model", episodes, 0)
            print(f"  LeRobot: {found} after {seconds * int(saved.name) / steps:.0f} CPU seconds")

    def _training(self, name: str, model: settings.Model) -> None:
        ours, theirs = {}, {}
        short = [f"stages.policy.steps={STEPS}", f"stages.policy.batch_size={BATCH}"]
        for precision, compiles in product(PRECISIONS, model.compiles):
            label = precision + ", compiled" * compiles
            hardware = [f"hardware.precision={precision}", f"hardware.compile={compiles}"]
            curves = EventAccumulator(
                str(self._fit(*model.ours, *short, *hardware) / "curves/policy")
            )
            ours[label] = median(
                e.value for e in curves.Reload().Scalars("samples_per_second")[WARM_UP:]
            )
            flags = [f"--dataset.root={self._their_pusht}", f"--steps={STEPS}", *model.theirs]
            flags += ["--accelerator.mixed_precision=bf16"] * (precision == "bf16")
            log = self._train(*flags, *settings.COMPILE * compiles, "--log_freq=1")
            theirs[label] = BATCH / median(map(float, re.findall(r"step_s:(\S+)", log)[WARM_UP:]))
        report(f"Training {name}, samples/s", ours, theirs)

    def _latency(self, name: str, model: settings.Model) -> None:
        """Of the two policies that were trained last."""
        ours = {
            f"{weights} weights": self.our_job(
                "latency", self.work / "our-run", model.repeats, weights
            )
            for weights in ("fp32", "packed")
        }
        saved, theirs = self.work / "their-run/checkpoints/last/pretrained_model", {}
        for precision, compiles, onednn in product(PRECISIONS, model.compiles, ("on", "off")):
            label = f"{precision}, oneDNN {onednn}" + ", compiled" * compiles
            theirs[label] = self.their_job(
                "latency", saved, model.repeats, onednn, precision, compiles
            )
        report(f"One chunk of {name}, seconds", ours, theirs, more_is_better=False)

    @cached_property
    def _their_pusht(self) -> Path:
        return self._converted(self.options.data, "image", {"img": 96})

    def _converted(self, source: Path, kind: str, sides: dict[str, int]) -> Path:
        """The same frames as a dataset that LeRobot itself has written."""
        if not (out := self.work / f"{kind}-dataset").exists():
            (folder := self._fresh("episodes")).mkdir()
            for number, episode in enumerate(map(list, composer.open_dataset(source))):
                arrays: dict[str, Any] = {
                    f"observation.images.{c}": [resized(f["images"][c], (n, n)) for f in episode]
                    for c, n in sides.items()
                }
                for key, field in (("observation.state", "state"), ("action", "action")):
                    arrays[key] = np.array([frame[field] for frame in episode], np.float32)
                np.savez(folder / f"{number:05d}.npz", **arrays)
            self.their_job("write", folder, unfinished := self._fresh("unfinished"), kind)
            unfinished.rename(out)
        return out

    def _fit(self, *recipe: str) -> Path:
        data, run = f"data.root={self.options.data}", self._fresh("our-run")
        self.ours("-m", "composer.fit", *recipe, data, "evaluation.episodes=0", "--out", run)
        return run

    def _train(self, *flags: str) -> str:
        out = f"--output_dir={self._fresh('their-run')}"
        return self.theirs("lerobot-train", *settings.ALWAYS, f"--batch_size={BATCH}", *flags, out)

    def _fresh(self, name: str) -> Path:
        shutil.rmtree(self.work / name, ignore_errors=True)
        return self.work / name

    def our_job(self, *arguments: object) -> Any:
        return last_result(self.ours(HERE / "our_side.py", *arguments))

    def their_job(self, *arguments: object) -> Any:
        return last_result(self.theirs("python", HERE / "their_side.py", *arguments))

    def ours(self, *arguments: object) -> str:
        return output_of([sys.executable, *arguments], self.environment)

    def theirs(self, program: str, *arguments: object) -> str:
        return output_of([self.peer / program, *arguments], self.environment | settings.VARIABLES)


def output_of(command: list[object], environment: dict[str, str]) -> str:
    words = list(map(str, command))
    done = subprocess.run(words, env=environment, text=True, capture_output=True)
    if done.returncode:
        sys.exit(f"{' '.join(words)} failed:\n{done.stderr[-4000:]}")
    return done.stderr + done.stdout


def last_result(output: str) -> Any:
    return json.loads(output.splitlines()[-1])


def cpu_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def report(
    work: str, ours: dict[str, float], theirs: dict[str, float], more_is_better: bool = True
) -> None:
    best = max if more_is_better else min
    ratio = best(ours.values()) / best(theirs.values())
    print(f"{work}: {ratio if more_is_better else 1 / ratio:.2f} times as fast, best against best")
    for side, figures in (("ours", ours), ("LeRobot", theirs)):
        for label, figure in figures.items():
            print(f"  {side:<9}{label:<30}{figure:.4g}", flush=True)


def main() -> None:
    works = ["models", "loading", "pusht"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="pusht_cchi_v7_replay.zarr")
    parser.add_argument("--only", nargs="+", choices=works, default=works)
    parser.add_argument("--models", nargs="+", choices=settings.MODELS, default=settings.MODELS)
    parser.add_argument("--python", default="python3.12", help="to make LeRobot's environment from")
    parser.add_argument("--work", type=Path, default=Path("runs/versus"), help="needs 25 GB")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--episodes", type=int, default=200, help="of Push-T")
    parser.add_argument("--peer-steps", type=int, default=6400, help="on Push-T: about an hour")
    bench = Bench(options := parser.parse_args())
    for work in options.only:
        getattr(bench, work)()


if __name__ == "__main__":
    main()

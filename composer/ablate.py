"""Trains variants of a recipe over several seeds, and compares them on the same starts."""

import argparse
import filecmp
import json
import os
import re
import shlex
import time
import zlib
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from composer.policy.config import TEXT_WEIGHTS
from composer.policy.settings import load_evaluation, require_history
from composer.recipe.changes import require_changeable, require_same
from composer.recipe.layers import read_overrides
from composer.system.command import add_overrides, parser_for, run_command
from composer.system.console import console
from composer.system.errors import InputError
from composer.system.folders import UNFINISHED, claimed, require_run, user_path
from composer.training.curves import wandb_run
from composer.training.distributed import DistributedContext, is_launched
from composer.training.setup import Setup, set_up

STAGES = "stages"
"""The folder of checkpoints that the arms share."""


@dataclass(frozen=True)
class Job:
    arm: str
    folder: Path
    setup: Setup
    tests: list[str]


def main(arguments: list[str] | None = None) -> None:
    parser = parser_for("ablate", __doc__)
    parser.add_argument("recipe")
    add_overrides(parser, "for every arm")
    parser.add_argument(
        "--arm", action="append", default=[], help="a policy: overrides, in quotes if several"
    )
    parser.add_argument(
        "--heads", nargs="+", default=[], metavar="KIND", help="train every arm with each of these"
    )
    parser.add_argument(
        "--test", action="append", default=[], help="a further evaluation: its overrides"
    )
    parser.add_argument(
        "--reuse", type=user_path, metavar="RUN", help="take the stages that this run has trained"
    )
    parser.add_argument("--seeds", type=int, nargs="+", default=[0], metavar="S")
    parser.add_argument(
        "--out", type=user_path, metavar="DIR", help="name an earlier one to add to it or finish it"
    )
    options = parser.parse_intermixed_args(arguments)
    if not options.arm and not options.heads:
        parser.error("say what to compare, with --arm or --heads")
    if options.reuse and len(set(options.seeds)) > 1:
        parser.error("--reuse takes one seed, since each seed trains a world model of its own")

    require_run(options.reuse)
    is_earlier = bool(options.out) and (options.out / STAGES).is_dir()
    with claimed(options.out, Path("runs", "ablation"), resume=is_earlier) as out:
        _ablate(options, out)


def _ablate(options: argparse.Namespace, out: Path) -> None:
    heads = [f"head.kind={kind}" for kind in options.heads]
    pairs = product(options.arm or [""], heads or [""])
    arms = dict.fromkeys(" ".join(filter(None, pair)) for pair in pairs)
    seeds, reuse = dict.fromkeys(options.seeds), options.reuse
    jobs = [_job(options, arm, seed, out) for arm in arms for seed in seeds]

    evaluated: dict[str, dict[str, list[Path]]] = {arm: {} for arm in arms}
    for job in jobs:
        console.print(f"\nArm '{job.arm}', seed {job.setup.recipe.seed}.")
        console.print(job.setup.announcement)
        for test, folder in _finish(job, out / STAGES, reuse).items():
            evaluated[job.arm].setdefault(test, []).append(folder)
        _share_language_model(jobs[0].folder, job.folder)
    _compare(evaluated, jobs, out)


def _compare(evaluated: dict[str, dict[str, list[Path]]], jobs: list[Job], out: Path) -> None:
    """Writes the table. `evaluated` has each seed's folder, by arm and test."""
    from composer.evaluation.results import PATHS
    from composer.evaluation.table import comparison

    def read(folder: Path) -> dict[str, Any]:
        return json.loads((folder / "results.json").read_bytes())

    results = {
        arm: {test: list(map(read, folders)) for test, folders in tests.items()}
        for arm, tests in evaluated.items()
    }
    table = comparison(results)
    (out / "table.md").write_text(table, encoding="utf-8")
    console.print(f"\n{table}\nSaved as {out / 'table.md'}")
    environment = jobs[0].setup.environment
    if environment and all(type(job.setup.environment) is type(environment) for job in jobs):
        first_seed = {
            arm: {test: (folders[0], results[arm][test][0]) for test, folders in tests.items()}
            for arm, tests in evaluated.items()
        }
        environment.draw_paths(first_seed, out / PATHS)
    if (out / PATHS).exists():
        console.print(f"Paths in {out / PATHS}")


def _job(options: argparse.Namespace, arm: str, seed: int, out: Path) -> Job:
    """Checks everything that one run will need, so that the last arm's typo shows at the start."""
    settings = _layered(options.overrides, _words(arm), [f"seed={seed}"])
    setup, folder = set_up(options.recipe, settings), out / _slug(arm) / f"seed{seed}"
    recipe = setup.recipe
    if not (recipe.evaluation.episodes and setup.environment):
        raise InputError(
            "Arms are compared by rollouts: they need evaluation.episodes above 0, "
            "and data with a simulator."
        )
    if recipe.hardware.devices > 1 or is_launched():
        raise InputError("An ablation runs in one process. Train each arm with composer.fit.")
    if (folder / "recipe.yaml").exists():
        require_same(folder, recipe, evaluation=True)
    for test in options.test:
        require_changeable(read_overrides(_words(test)))
        tested = set_up(options.recipe, _layered(settings, _words(test)))
        require_history(recipe.execution.history, tested.recipe, tested.sources)
    return Job(arm, folder, setup, options.test)


def _finish(job: Job, store: Path, reuse: Path | None) -> dict[str, Path]:
    """Does what is left of a run and its tests, and returns the folder of each one's results."""
    from composer.evaluation.results import evaluate_saved
    from composer.training.run import run

    if not (job.folder / "results.json").exists():
        store.mkdir(parents=True, exist_ok=True)
        # An arm without slots has no world model to take.
        reuse = None if job.setup.recipe.selector.kind == "global" else reuse
        started = time.monotonic()
        with wandb_run(job.setup.recipe, job.folder):
            run(job.setup, job.folder, started, DistributedContext(), store, reuse)
    folders = {test: job.folder / "tests" / _slug(test) for test in job.tests}
    for test, folder in folders.items():
        if not (folder / "results.json").exists():
            settings = load_evaluation(job.folder, _words(test))
            evaluate_saved(job.folder, settings, folder, job.setup.recipe.hardware.device)
    return {"": job.folder, **folders}


def _share_language_model(first: Path, other: Path) -> None:
    """It is most of a policy's size, so equal ones become hard links, where the disk has those."""
    kept, same = (run / "policy" / TEXT_WEIGHTS for run in (first, other))
    with suppress(OSError):
        if not kept.samefile(same) and filecmp.cmp(kept, same, shallow=False):
            (link := same.with_suffix(UNFINISHED)).hardlink_to(kept)
            link.replace(same)


def _words(text: str) -> list[str]:
    """Splits as a shell does. Where a backslash separates folders, it escapes nothing."""
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    lexer.escape = lexer.escape.replace(os.sep, "")
    try:
        return list(lexer)
    except ValueError as error:
        raise InputError(
            f"'{text}': {error}. Write overrides as you would for composer.fit."
        ) from error


def _layered(*layers: list[str]) -> list[str]:
    """Overrides from all layers. A later layer's replace an earlier one's for the same key."""
    merged: list[str] = []
    for layer in layers:
        keys = {text.partition("=")[0] for text in layer}
        merged = [text for text in merged if text.partition("=")[0] not in keys] + layer
    return merged


def _slug(overrides: str) -> str:
    """A folder's name for an arm. Where characters had to go, a checksum keeps two apart."""
    slug = re.sub(r"[^\w.=+-]+", "_", overrides).strip("._")[:100]
    return slug if slug and slug == overrides else f"{slug}-{zlib.crc32(overrides.encode()):08x}"


if __name__ == "__main__":
    run_command(main)

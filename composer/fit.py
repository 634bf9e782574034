"""Trains a policy from a recipe, evaluates it, and writes a run folder."""

import json
import signal
import sys
import textwrap
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from composer.recipe.changes import require_same
from composer.recipe.loader import to_yaml
from composer.system.command import add_overrides, parser_for, run_command
from composer.system.console import console
from composer.system.errors import InputError
from composer.system.folders import (
    claimed,
    first_free,
    is_blank,
    last_taken,
    require_free,
    require_run,
    user_path,
)
from composer.training.curves import wandb_run
from composer.training.distributed import is_launched, joined, relaunch
from composer.training.setup import Setup, set_up

REMEDY = "Add --resume to go on with it, or name a new folder with --out."
PYTHON_REMEDY = "Pass resume=True to go on with it, or name a new folder in `out`."


class Run(NamedTuple):
    folder: Path
    results: dict[str, Any]
    """As in `results.json`."""

    def __repr__(self) -> str:
        return f"Run(folder={str(self.folder)!r}, results with {', '.join(self.results)})"


def main(arguments: list[str] | None = None) -> None:
    started = time.monotonic()
    parser = parser_for("fit", __doc__)
    parser.add_argument("recipe", help="a YAML file, or a shipped recipe such as sdp_calvin")
    add_overrides(parser, "such as head.kind=flow")
    parser.add_argument(
        "--out", type=user_path, metavar="RUN", help="default: runs/ and the recipe's name"
    )
    parser.add_argument(
        "--resume", action="store_true", help="go on from the run's last checkpoint, if it has one"
    )
    parser.add_argument(
        "--reuse", type=user_path, metavar="RUN", help="take the stages that this run has trained"
    )
    parser.add_argument(
        "--check", action="store_true", help="check and print the recipe; do not train"
    )
    options = parser.parse_intermixed_args(arguments)

    setup = set_up(options.recipe, options.overrides)
    recipe, sources = setup.recipe, setup.sources
    require_run(options.reuse)
    if options.check:
        for note in setup.notes:
            console.print(textwrap.indent(f"Note: {note}", "# "))
        console.print(
            f"# {sources.path} is valid. With every setting filled in:\n{to_yaml(recipe)}", end=""
        )
        return
    if recipe.hardware.devices > 1 and not is_launched():
        relaunch(recipe, sources, sys.argv[1:] if arguments is None else arguments)
        return
    _fit(setup, options.out, options.resume, options.reuse, started, REMEDY)


def train(
    recipe: str | Path,
    overrides: Sequence[str] = (),
    out: str | Path | None = None,
    *,
    resume: bool = False,
    reuse: str | Path | None = None,
) -> Run:
    """Does what `python -m composer.fit` does. `overrides` are such as `["head.kind=flow"]`."""
    started = time.monotonic()
    setup = set_up(recipe, overrides)
    folder, earlier = (None if path is None else user_path(str(path)) for path in (out, reuse))
    require_run(earlier)
    with _as_guest():
        if setup.recipe.hardware.devices > 1 and not is_launched():
            folder = folder or (last_taken if resume else first_free)(_default_folder(setup))
            if not resume:
                require_free(folder, PYTHON_REMEDY)
            flags = [f"--out={folder}", *["--resume"] * resume]
            flags += [f"--reuse={earlier}"] if earlier else []
            relaunch(setup.recipe, setup.sources, [str(recipe), *overrides, *flags])
        else:
            folder = _fit(setup, folder, resume, earlier, started, PYTHON_REMEDY)
    results = folder / "results.json"
    # Under a launcher, all but the first process return before there are results.
    return Run(folder, json.loads(results.read_bytes()) if results.exists() else {})


@contextmanager
def _as_guest() -> Iterator[None]:
    """Lets training run inside a script or a notebook, and leaves that as it was."""
    import torch

    main_module = sys.modules["__main__"]
    deterministic = torch.are_deterministic_algorithms_enabled()
    # Spawned workers would run the caller's script again, and so start to train themselves.
    sys.modules["__main__"] = ModuleType("__main__")
    try:
        yield
    except SystemExit as stop:
        if stop.code == 128 + signal.SIGINT:
            raise KeyboardInterrupt from None
        raise
    finally:
        sys.modules["__main__"] = main_module
        torch.use_deterministic_algorithms(deterministic)


def _default_folder(setup: Setup) -> Path:
    return Path("runs", setup.sources.path.stem)


def _fit(
    setup: Setup, named: Path | None, resume: bool, reuse: Path | None, started: float, remedy: str
) -> Path:
    """Trains in this process, and returns the run's folder."""
    recipe, sources = setup.recipe, setup.sources

    def claim() -> Path:
        out = stack.enter_context(claimed(named, _default_folder(setup), resume, remedy))
        if (out / "recipe.yaml").exists():
            require_same(out, recipe)
        elif not is_blank(out):
            raise InputError(f"'{out}' holds no run to resume. Name another folder with --out.")
        elif resume:
            console.print(f"'{out}' has nothing to go on from, so the run starts afresh.")
        return out

    with ExitStack() as stack:
        context = stack.enter_context(joined(recipe, sources))
        out = context.on_rank_zero(claim)
        if (out / "results.json").exists():
            console.print(f"'{out}' is finished already. See {out / 'report.html'}.")
            return out
        console.print(setup.announcement)
        # Torch takes seconds to import, and bad input should not have to wait for it.
        from composer.training.run import run

        with wandb_run(recipe, out, context.is_rank_zero):
            run(setup, out, started, context, reuse=reuse)
        return out


if __name__ == "__main__":
    run_command(main)

"""Trains a policy from a recipe, evaluates it, and writes a run folder."""

import sys
import textwrap
import time
from contextlib import ExitStack
from pathlib import Path

from composer.recipe.changes import require_same
from composer.recipe.loader import to_yaml
from composer.system.command import add_overrides, parser_for, run_command
from composer.system.console import console
from composer.system.errors import InputError
from composer.system.folders import claimed, is_blank, require_run, user_path
from composer.training.distributed import is_launched, joined, relaunch
from composer.training.setup import set_up

REMEDY = "Add --resume to go on with it, or name a new folder with --out."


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
        "--reuse", type=user_path, metavar="RUN", help="take the world model from this run, trained"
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

    def claim() -> Path:
        default = Path("runs", sources.path.stem)
        out = stack.enter_context(claimed(options.out, default, options.resume, REMEDY))
        if (out / "recipe.yaml").exists():
            require_same(out, recipe)
        elif not is_blank(out):
            raise InputError(f"'{out}' holds no run to resume. Name another folder with --out.")
        elif options.resume:
            console.print(f"'{out}' has nothing to go on from, so the run starts afresh.")
        return out

    with ExitStack() as stack:
        context = stack.enter_context(joined(recipe, sources))
        out = context.on_rank_zero(claim)
        if (out / "results.json").exists():
            console.print(f"'{out}' is finished already. See {out / 'report.html'}.")
            return
        console.print(setup.announcement)
        # Torch takes seconds to import, and bad input should not have to wait for it.
        from composer.training.run import run

        run(setup, out, started, context, reuse=options.reuse)


if __name__ == "__main__":
    run_command(main)

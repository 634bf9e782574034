"""Trains a policy from a recipe, evaluates it, and writes a run folder."""

import argparse
import time
from pathlib import Path

from composer.console import console, run_command
from composer.errors import InputError
from composer.folders import earlier_run, first_free, last_taken, require_free
from composer.recipe.data import announcement, open_named_data
from composer.recipe.loader import Sources, load_recipe, require_same, to_yaml
from composer.recipe.schema import Recipe


def main(arguments: list[str] | None = None) -> None:
    started = time.monotonic()
    parser = argparse.ArgumentParser("python -m composer.fit", description=__doc__)
    parser.add_argument("recipe", help="a YAML file, or a shipped recipe such as sdp_calvin")
    parser.add_argument(
        "overrides", nargs="*", default=[], metavar="key=value", help="such as head.kind=flow"
    )
    parser.add_argument(
        "--out", type=Path, metavar="RUN", help="default: runs/ and the recipe's name"
    )
    parser.add_argument(
        "--resume", action="store_true", help="go on from the run's last checkpoint"
    )
    parser.add_argument(
        "--reuse", type=Path, metavar="RUN", help="take the world model from this run, trained"
    )
    parser.add_argument(
        "--check", action="store_true", help="check and print the recipe; do not train"
    )
    options = parser.parse_intermixed_args(arguments)

    recipe, sources = load_recipe(options.recipe, options.overrides)
    dataset = open_named_data(recipe, sources)
    reuse = earlier_run(options.reuse)
    if options.check:
        console.print(
            f"# {sources.path} is valid. With every setting filled in:\n{to_yaml(recipe)}", end=""
        )
        return
    out = _run_folder(options.out, options.resume, recipe, sources)
    if options.resume and (out / "results.json").exists():
        console.print(f"'{out}' is finished already. See {out / 'report.html'}.")
        return

    console.print(announcement(recipe, dataset))
    # Torch takes seconds to import, and bad input should not have to wait for it.
    from composer.training.run import run

    run(recipe, sources, dataset, out, started, reuse=reuse)


def _run_folder(named: Path | None, resume: bool, recipe: Recipe, sources: Sources) -> Path:
    default = Path("runs", sources.path.stem)
    if not resume:
        out = named.expanduser() if named else first_free(default)
        require_free(out, "Add --resume to go on with it, or name a new folder with --out.")
        return out
    out = named.expanduser() if named else last_taken(default)
    if not (out / "recipe.yaml").exists():
        raise InputError(f"'{out}' holds no run to resume. Check the name, or leave out --resume.")
    require_same(out, recipe, ignoring={"checkpoint", "evaluation"})
    return out


if __name__ == "__main__":
    run_command(main)

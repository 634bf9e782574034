"""Evaluates a trained policy again, on more or other starts."""

import argparse
from pathlib import Path

from composer.console import run_command
from composer.errors import InputError
from composer.folders import first_free, last_taken, require_free
from composer.recipe.trained import load_evaluation


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m composer.evaluate", description=__doc__)
    parser.add_argument("run", type=Path, help="a run folder, or its policy/")
    parser.add_argument(
        "overrides",
        nargs="*",
        default=[],
        metavar="key=value",
        help="such as evaluation.distractors=5 or execution.execute=2",
    )
    parser.add_argument("--episodes", type=int, metavar="N")
    parser.add_argument("--seed", type=int, metavar="S", help="another seed gives other starts")
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: evaluation/ in the run")
    parser.add_argument(
        "--resume", action="store_true", help="keep the CALVIN chains that are done"
    )
    options = parser.parse_intermixed_args(arguments)

    run = options.run.expanduser()
    flags = {name: getattr(options, name) for name in ("episodes", "seed")}
    overrides = [f"evaluation.{name}={value}" for name, value in flags.items() if value is not None]
    settings = load_evaluation(run, [*options.overrides, *overrides])
    default = (last_taken if options.resume else first_free)(run / "evaluation")
    out = options.out.expanduser() if options.out else default
    if not options.resume:
        require_free(out, "Add --resume to finish it, or name a new folder with --out.")
    elif (out / "results.json").exists() or not (out / "traces").is_dir():
        raise InputError(f"'{out}' holds no unfinished evaluation. Leave out --resume.")

    from composer.evaluation.results import evaluate_saved

    evaluate_saved(run, settings, out)


if __name__ == "__main__":
    run_command(main)

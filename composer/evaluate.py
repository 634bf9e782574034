"""Evaluates a trained policy again, on more or other starts."""

from composer.policy.config import in_run
from composer.policy.settings import load_evaluation
from composer.system.command import add_device, add_policy, parser_for, run_command
from composer.system.errors import InputError
from composer.system.folders import claimed, is_blank, user_path


def main(arguments: list[str] | None = None) -> None:
    parser = parser_for("evaluate", __doc__)
    add_policy(parser)
    add_device(parser)
    parser.add_argument("--episodes", type=int, metavar="N")
    parser.add_argument("--seed", type=int, metavar="S", help="another seed gives other starts")
    parser.add_argument(
        "--out", type=user_path, metavar="DIR", help="default: evaluation/ in the run"
    )
    parser.add_argument("--resume", action="store_true", help="keep the episodes that are done")
    options = parser.parse_intermixed_args(arguments)

    run, flags = options.run, {name: getattr(options, name) for name in ("episodes", "seed")}
    overrides = [f"evaluation.{name}={value}" for name, value in flags.items() if value is not None]
    settings = load_evaluation(run, [*options.overrides, *overrides])
    remedy = "Add --resume to finish it, or name a new folder with --out."
    with claimed(options.out, in_run(run, "evaluation"), options.resume, remedy) as out:
        if (out / "results.json").exists() or not (is_blank(out) or (out / "traces").is_dir()):
            raise InputError(f"'{out}' holds no unfinished evaluation. Leave out --resume.")
        from composer.evaluation.results import evaluate_saved

        evaluate_saved(run, settings, out, options.device)


if __name__ == "__main__":
    run_command(main)

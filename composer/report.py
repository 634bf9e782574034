"""Sets the reports of several runs or evaluations side by side, on one page."""

import json
from pathlib import Path

from composer.system.command import parser_for, run_command
from composer.system.console import console
from composer.system.errors import InputError
from composer.system.folders import require_free, user_path


def main(arguments: list[str] | None = None) -> None:
    parser = parser_for("report", __doc__)
    parser.add_argument(
        "runs", nargs="+", type=user_path, metavar="RUN", help="a folder with a results.json"
    )
    parser.add_argument("--out", type=user_path, default=Path("comparison.html"), metavar="FILE")
    options = parser.parse_args(arguments)

    runs, out = {}, options.out
    for folder in options.runs:
        try:
            runs[folder] = json.loads((folder / "results.json").read_bytes())
        except (OSError, ValueError) as error:
            raise InputError(
                f"'{folder}' has no readable results.json. Name a finished run."
            ) from error
    if out.is_dir():
        raise InputError(f"'{out}' is a folder. Name an HTML file with --out.")
    require_free(out, "Name a new file with --out.")
    from composer.trace.report import write_report

    out.parent.mkdir(parents=True, exist_ok=True)
    write_report(runs, out)
    console.print(f"Report  {out}")


if __name__ == "__main__":
    run_command(main)

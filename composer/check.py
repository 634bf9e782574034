"""Sums a dataset up, and names every fault in it. The exit status is 2 if one is harmful."""

import json
import sys
from contextlib import redirect_stdout
from hashlib import sha256

from composer.data.sheet import contact_sheet
from composer.data.survey import in_words, survey
from composer.envs.catalogue import open_dataset
from composer.system.command import parser_for, run_command
from composer.system.console import console
from composer.system.errors import InputError
from composer.system.folders import cache_folder, user_path


def main(arguments: list[str] | None = None) -> None:
    parser = parser_for("check", __doc__)
    parser.add_argument("data", help="a dataset's folder, file or Hub id")
    parser.add_argument("--json", action="store_true", help="print all of it as JSON")
    parser.add_argument(
        "--state", nargs="+", default=[], metavar="FIELD", help="as data.state in a recipe"
    )
    parser.add_argument(
        "--sheet",
        type=user_path,
        metavar="PNG",
        help="the contact sheet; default: in the cache folder",
    )
    options = parser.parse_args(arguments)
    sheet = options.sheet
    if sheet and (sheet.exists() or not sheet.parent.is_dir()):
        raise InputError(f"'{sheet}' exists already, or its folder does not. Name a new file.")

    with redirect_stdout(sys.stderr):  # Progress is no part of the result.
        dataset = open_dataset(options.data, options.state)
        found = survey(dataset)
        if sheet is None:
            sheet = (
                cache_folder()
                / "sheets"
                / f"{sha256(bytes(dataset.root.absolute())).hexdigest()[:16]}.png"
            )
            sheet.parent.mkdir(parents=True, exist_ok=True)
        contact_sheet(dataset).save(sheet, "png")
        found["contact_sheet"] = str(sheet)
    console.print(json.dumps(found, indent=2) if options.json else in_words(found))
    if found["faulty_episodes"]:
        raise InputError(
            f"{len(found['faulty_episodes'])} of {found['episodes']} episodes have harmful faults, "
            f"the first in {next(f['file'] for f in found['faults'] if f['harmful'])}. "
            "Mend them, or leave them out of training with data.faults=skip."
        )


if __name__ == "__main__":
    run_command(main)

"""Sums a dataset up, and names every fault in it. The exit status is 2 if one is harmful."""

import json
import sys
from contextlib import redirect_stdout
from hashlib import sha256

from composer.data.sheet import contact_sheet
from composer.data.splits import cameras_of, training_part
from composer.data.survey import in_words, survey
from composer.envs.catalogue import open_split
from composer.recipe.data import EPISODE_CHOICE, Data
from composer.system.command import parser_for, run_command
from composer.system.console import console
from composer.system.errors import InputError
from composer.system.folders import cache_folder, user_path

CHOICES = {"state": "FIELD", "action": "FIELD", "cameras": "NAME", "episodes": "N"}
"""The keys of a recipe's `data` section that are also flags, and what each flag takes."""


def main(arguments: list[str] | None = None) -> None:
    parser = parser_for("check", __doc__)
    parser.add_argument("data", help="a dataset's folder, file or Hub id")
    parser.add_argument("--json", action="store_true", help="print all of it as JSON")
    for key, word in CHOICES.items():
        parser.add_argument(f"--{key}", nargs="+", metavar=word, help=f"as data.{key} in a recipe")
    parser.add_argument(
        "--sheet",
        type=user_path,
        metavar="PNG",
        help="the contact sheet; default: in the cache folder",
    )
    options = parser.parse_args(arguments)
    if not all(map(EPISODE_CHOICE.fullmatch, options.episodes or ())):
        parser.error("--episodes takes numbers, ranges such as 10-19, and 'not 7' in quotes")
    settings = Data(**{key: value for key in CHOICES if (value := getattr(options, key))})
    sheet = options.sheet
    if sheet and (sheet.exists() or not sheet.parent.is_dir()):
        raise InputError(f"'{sheet}' exists already, or its folder does not. Name a new file.")

    with redirect_stdout(sys.stderr):  # Progress is no part of the result.
        # The same steps as in `composer.fit`, so that the two refuse the same data.
        dataset = open_split(options.data, settings)
        training_part(settings, dataset)
        found = survey(dataset, cameras_of(settings, dataset))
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

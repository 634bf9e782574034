"""Records a scripted expert's demonstrations in a simulated environment."""

import argparse
import shlex
from collections import defaultdict
from typing import Any

from pydantic import ValidationError

from composer.envs.base import RecordableEnvironment
from composer.envs.catalogue import recordable
from composer.system.command import parser_for, run_command
from composer.system.console import console
from composer.system.folders import require_free, user_path


def main(arguments: list[str] | None = None) -> None:
    parser, environments = parser_for("record", __doc__), recordable()
    choices = environments | {environment.id: environment for environment in environments.values()}
    parser.add_argument("env", choices=choices)
    parser.add_argument("--episodes", type=int, required=True, metavar="N")
    parser.add_argument("--out", type=user_path, required=True, metavar="DATA")
    parser.add_argument("--seed", type=int, default=0, metavar="S")
    owners = _add_environment_flags(parser, environments)
    options = parser.parse_args(arguments)

    environment, out = choices[options.env], options.out
    given = {flag: value for flag in owners if (value := getattr(options, flag)) is not None}
    try:
        own: dict[str, Any] = dict(
            environment.recording_options.model_validate(given, strict=False)
        )
    except ValidationError as error:
        flag = str(error.errors()[0]["loc"][0])
        parser.error(f"--{flag} is {owners[flag]}")
    if options.episodes < 1 or options.seed < 0:
        parser.error("--episodes must be 1 or more, and --seed 0 or more")
    require_free(out)
    environment.require_installed()
    environment.record(out, options.episodes, options.seed, environment.cameras, **own)
    root = shlex.quote(f"data.root={out}")
    console.print(f"Train on them with: python -m composer.fit {environment.recipe} {root}")


def _add_environment_flags(
    parser: argparse.ArgumentParser, environments: dict[str, RecordableEnvironment]
) -> dict[str, str]:
    """Adds every environment's own flags. Returns the help of each."""
    names, meanings = defaultdict(list), {}
    for name, environment in environments.items():
        for flag, field in environment.recording_options.model_fields.items():
            names[flag].append(name)
            meanings[flag] = f"{field.description}" + f"; default: {field.default}" * bool(
                field.default
            )
    helps = {flag: f"for {' and '.join(names[flag])}: {meanings[flag]}" for flag in names}
    for flag, text in helps.items():
        parser.add_argument(f"--{flag}", help=text)
    return helps


if __name__ == "__main__":
    run_command(main)

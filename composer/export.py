"""Exports a policy to ONNX, from raw images to its chunk and its trace."""

from importlib.util import find_spec

import composer
from composer.policy.config import in_run
from composer.policy.overrides import EXPORTED
from composer.policy.settings import load_evaluation
from composer.system.atomic import building
from composer.system.command import add_policy, parser_for, run_command
from composer.system.console import console
from composer.system.errors import InputError
from composer.system.folders import first_free, require_free, user_path
from composer.system.installation import pip_install


def main(arguments: list[str] | None = None) -> None:
    parser = parser_for("export", __doc__)
    add_policy(parser)
    parser.add_argument("--out", type=user_path, metavar="DIR", help="default: onnx/ in the run")
    options = parser.parse_intermixed_args(arguments)
    run = options.run
    if getattr(load_evaluation(run, options.overrides, EXPORTED).head, "sampler", None) == "ddpm":
        raise InputError(
            "DDPM draws noise as it goes, and cannot be exported. Add head.sampler=ddim."
        )
    if not (find_spec("onnxscript") and find_spec("onnxruntime")):
        raise InputError("Exporting needs onnxscript and onnxruntime. " + pip_install("onnx"))
    out = options.out or first_free(in_run(run, "onnx"))
    require_free(out)
    agent = composer.load(run, overrides=options.overrides)
    from composer.onnx import write_onnx

    with building(out) as folder:
        write_onnx(agent, folder)
    console.print(f"Wrote {out / 'policy.onnx'}, and {out / 'text.onnx'} to read instructions.")


if __name__ == "__main__":
    run_command(main)

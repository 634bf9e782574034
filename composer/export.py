"""Exports a policy to ONNX, from raw images to its chunk and its trace."""

import argparse
from importlib.util import find_spec
from pathlib import Path

import composer
from composer.console import console, run_command
from composer.envs.catalogue import INSTALL
from composer.errors import InputError
from composer.folders import building, first_free, require_free
from composer.recipe.trained import load_evaluation


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m composer.export", description=__doc__)
    parser.add_argument("run", type=Path, help="a run folder, or its policy/")
    parser.add_argument(
        "overrides", nargs="*", default=[], metavar="key=value", help="such as head.steps=2"
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: onnx/ in the run")
    options = parser.parse_intermixed_args(arguments)
    run = options.run.expanduser()
    if getattr(load_evaluation(run, options.overrides).head, "sampler", None) == "ddpm":
        raise InputError(
            "DDPM draws noise as it goes, and cannot be exported. Add head.sampler=ddim."
        )
    if not (find_spec("onnxscript") and find_spec("onnxruntime")):
        raise InputError(f'Exporting needs onnxscript and onnxruntime. {INSTALL} ".[onnx]"')
    out = options.out.expanduser() if options.out else first_free(run / "onnx")
    require_free(out)
    agent = composer.load(run, overrides=options.overrides)
    from composer.onnx import write_onnx

    with building(out) as folder:
        write_onnx(agent, folder)
    console.print(f"Wrote {out / 'policy.onnx'}, and {out / 'text.onnx'} to read instructions.")


if __name__ == "__main__":
    run_command(main)

"""Records a scripted expert's demonstrations, in CALVIN's layout."""

import argparse
import shlex
from pathlib import Path

from composer.console import console, run_command
from composer.envs import TABLETOP
from composer.folders import require_free


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m composer.record", description=__doc__)
    parser.add_argument("env", choices=["tabletop", TABLETOP])
    parser.add_argument("--episodes", type=int, required=True, metavar="N")
    parser.add_argument("--out", type=Path, required=True, metavar="DATA")
    parser.add_argument("--seed", type=int, default=0, metavar="S")
    options = parser.parse_args(arguments)
    if options.episodes < 1 or options.seed < 0:
        parser.error("--episodes must be 1 or more, and --seed 0 or more")
    out = options.out.expanduser()
    require_free(out)
    from composer.envs.tabletop.recorder import record

    record(out, options.episodes, options.seed)
    root = shlex.quote(f"data.root={out}")
    console.print(f"Train on them with: python -m composer.fit sdp_calvin {root}")


if __name__ == "__main__":
    run_command(main)

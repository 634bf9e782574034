"""Records a scripted expert's demonstrations in a built-in world, CALVIN or Meta-World."""

import re
import shlex

from composer.command import parser_for, run_command
from composer.console import console
from composer.envs.catalogue import BUILT_IN, TABLETOPS
from composer.envs.recordings import record
from composer.folders import require_free, user_path


def main(arguments: list[str] | None = None) -> None:
    parser = parser_for("record", __doc__)
    names = {alias: name for name, world in BUILT_IN.items() for alias in (name, world.simulator)}
    parser.add_argument("env", choices=names)
    parser.add_argument("--episodes", type=int, required=True, metavar="N")
    parser.add_argument("--out", type=user_path, required=True, metavar="DATA")
    parser.add_argument("--seed", type=int, default=0, metavar="S")
    parser.add_argument("--task", metavar="KIND", help="for the tabletops: only this kind of task")
    parser.add_argument("--scenes", metavar="ABCD", help="for calvin: one or more; default: D")
    parser.add_argument(
        "--hold", type=int, metavar="STEPS", help="for calvin: steps to each frame; default: 4"
    )
    options = parser.parse_args(arguments)
    world, scenes = names[options.env], options.scenes
    if scenes is not None and (world != "calvin" or not re.fullmatch("(?=.)A?B?C?D?", scenes)):
        parser.error("--scenes is for calvin, and takes letters from A to D in order, such as ABC")
    if options.hold is not None and (world != "calvin" or not 1 <= options.hold <= 6):
        parser.error("--hold is for calvin, and takes 1 to 6 steps")
    if options.task is not None and BUILT_IN[world].simulator not in TABLETOPS:
        parser.error("--task is for tabletop and tabletop-v1")
    if options.episodes < 1 or options.seed < 0:
        parser.error("--episodes must be 1 or more, and --seed 0 or more")
    out = options.out
    require_free(out)
    chosen = {"scenes": scenes, "hold": options.hold, "task": options.task}
    given = {name: value for name, value in chosen.items() if value is not None}
    record(world, out, options.episodes, options.seed, **given)
    root = shlex.quote(f"data.root={out}")
    console.print(f"Train on them with: python -m composer.fit {BUILT_IN[world].recipe} {root}")


if __name__ == "__main__":
    run_command(main)

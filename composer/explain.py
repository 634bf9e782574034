"""Shows which skill and which objects a policy chose in one episode, and what if it had not."""

import argparse
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import composer
from composer.envs.catalogue import rollout_environment
from composer.policy.settings import load_evaluation
from composer.recipe.schema import Reevaluation
from composer.system.command import add_device, add_policy, parser_for, run_command
from composer.system.console import console
from composer.system.errors import InputError
from composer.system.folders import claimed, user_path

if TYPE_CHECKING:
    from composer.runtime.agent import Agent
    from composer.trace.trace import Intervention, Trace


def main(arguments: list[str] | None = None) -> None:
    parser = parser_for("explain", __doc__)
    add_policy(parser)
    add_device(parser)
    parser.add_argument("--episode", type=int, default=0, metavar="N", help="as in results.json")
    parser.add_argument("--data", metavar="PATH", help="trace a recorded episode of this dataset")
    parser.add_argument(
        "--out", type=user_path, metavar="DIR", help="default: explain-N/ in the run"
    )
    change = parser.add_argument_group("intervention, shown beside the original")
    change.add_argument("--force-skill", metavar="NAME")
    change.add_argument("--drop-slot", type=int, action="append", default=[], metavar="N")
    change.add_argument("--instruction", metavar="TEXT")
    change.add_argument("--from-step", type=int, default=0, metavar="T")
    options = parser.parse_intermixed_args(arguments)
    if min(options.episode, options.from_step) < 0:
        parser.error("episodes and steps are counted from 0")
    if options.from_step and not _changes(options):
        parser.error("--from-step needs --force-skill, --drop-slot or --instruction")

    settings = load_evaluation(options.run, options.overrides)
    with claimed(options.out, options.run / f"explain-{options.episode}") as out:
        _write(_traces(options, settings), out)


def _traces(options: argparse.Namespace, settings: Reevaluation) -> dict[str, tuple[str, "Trace"]]:
    from composer.system.devices import one_thread
    from composer.trace.trace import Intervention

    candidates, changes = settings.evaluation.candidates, _changes(options)
    agent = composer.load(options.run, options.device, candidates, options.overrides)
    said = settings.evaluation.instruction
    instead = said if options.instruction is None else options.instruction
    agent.check(instead or "", options.force_skill, options.drop_slot)
    with _player(agent, settings, options.data, options.episode) as play, one_thread():
        original = play(Intervention(instruction=said))
        traces = {"trace": (f"Episode {options.episode}", original)}
        if options.from_step >= len(original.moments):
            raise InputError(f"This episode has {len(original.moments)} steps. Lower --from-step.")
        if changes:
            other = Intervention(
                options.force_skill, tuple(options.drop_slot), instead, options.from_step
            )
            traces["intervention"] = (f"From step {options.from_step}: {changes}", play(other))
    return traces


def _changes(options: argparse.Namespace) -> str:
    changes = [f"drop slot {slot}" for slot in options.drop_slot]
    changes += [f"force “{options.force_skill}”"] * (options.force_skill is not None)
    changes += [f"say “{options.instruction}”"] * (options.instruction is not None)
    return ", ".join(changes)


@contextmanager
def _player(
    agent: "Agent", settings: Reevaluation, data: str | None, episode: int
) -> Iterator[Callable[["Intervention"], "Trace"]]:
    """Yields a function that plays the episode, the same way each time but for the intervention."""
    from composer.evaluation.episodes import (
        episode_seed,
        open_recordings,
        replay,
        roll_out,
    )

    spec, seed = agent.policy.spec, episode_seed(settings.evaluation, episode)
    if data is None and (environment := rollout_environment(spec.simulator, settings.evaluation)):
        with environment.make(spec, settings.evaluation, settings.data.root) as env:
            yield partial(roll_out, agent, env, seed)
        return
    dataset = open_recordings(agent, settings.data.root if data is None else data, settings.data)
    if data is None:
        dataset = dataset.held_out() or dataset
    if episode >= len(dataset):
        raise InputError(
            f"'{dataset.root}' has {len(dataset)} episodes, counted from 0. Lower --episode."
        )
    yield partial(replay, agent, dataset[episode], seed)


def _write(traces: dict[str, tuple[str, "Trace"]], out: Path) -> None:
    """`traces` are titles and traces, by the name of their files."""
    from composer.trace.page import write_page
    from composer.trace.picture import draw_trace
    from composer.trace.timeline import timeline
    from composer.trace.video import write_video

    for name, (title, trace) in traces.items():
        console.print(timeline(title, trace), end="\n\n")
        trace.save(out / name)
        write_video(trace, out / f"{name}.mp4")
        draw_trace(trace, out / f"{name}.png")
    write_page(dict(traces.values()), out / "trace.html")
    console.print(f"Page   {out / 'trace.html'}\nVideo, picture and JSON Lines are beside it.")


if __name__ == "__main__":
    run_command(main)

"""Shows which skill and which objects a policy chose in one episode, and what if it had not."""

import argparse
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from composer.envs.catalogue import rollout_environment
from composer.policy.overrides import EXPLAINED
from composer.policy.settings import load_evaluation
from composer.recipe.schema import Reevaluation
from composer.system.command import add_device, add_policy, parser_for, run_command
from composer.system.console import console
from composer.system.errors import InputError
from composer.system.folders import claimed, require_free, user_path

if TYPE_CHECKING:
    from composer.runtime.agent import Agent
    from composer.trace.trace import Intervention, Trace

Traces = dict[str, tuple[str, "Trace"]]
"""Titles and traces, by the name of their files."""


def main(arguments: list[str] | None = None) -> None:
    parser = parser_for("explain", __doc__)
    add_policy(parser)
    add_device(parser)
    parser.add_argument(
        "--episode",
        type=int,
        metavar="N",
        help="as in results.json, or the dataset's own number; default: the first",
    )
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
    if min(options.episode or 0, options.from_step) < 0:
        parser.error("episodes and steps are counted from 0")
    if options.from_step and not _changes(options):
        parser.error("--from-step needs --force-skill, --drop-slot or --instruction")

    settings = load_evaluation(options.run, options.overrides, EXPLAINED)
    if options.out:
        require_free(options.out)
    episode, traces = _traces(options, settings)
    with claimed(options.out, options.run / f"explain-{episode}") as out:
        _write(traces, out)


def _traces(options: argparse.Namespace, settings: Reevaluation) -> tuple[int, Traces]:
    """The episode's number, and its trace without and with the intervention."""
    from composer.policy.weights import load_policy
    from composer.runtime.agent import Agent
    from composer.system.devices import one_thread
    from composer.trace.trace import Intervention

    candidates, changes = settings.evaluation.candidates, _changes(options)
    agent = Agent(*load_policy(options.run, settings.model), options.device, candidates)
    said = settings.evaluation.instruction
    instead = said if options.instruction is None else options.instruction
    agent.check(instead or "", options.force_skill, options.drop_slot)
    with _player(agent, settings, options.data, options.episode) as (episode, play), one_thread():
        original = play(Intervention(instruction=said))
        traces = {"trace": (f"Episode {episode}", original)}
        if options.from_step >= len(original.moments):
            raise InputError(f"This episode has {len(original.moments)} steps. Lower --from-step.")
        if changes:
            other = Intervention(
                options.force_skill, tuple(options.drop_slot), instead, options.from_step
            )
            traces["intervention"] = (f"From step {options.from_step}: {changes}", play(other))
    return episode, traces


def _changes(options: argparse.Namespace) -> str:
    changes = [f"drop slot {slot}" for slot in options.drop_slot]
    changes += [f"force “{options.force_skill}”"] * (options.force_skill is not None)
    changes += [f"say “{options.instruction}”"] * (options.instruction is not None)
    return ", ".join(changes)


@contextmanager
def _player(
    agent: "Agent", settings: Reevaluation, data: str | None, number: int | None
) -> Iterator[tuple[int, Callable[["Intervention"], "Trace"]]]:
    """Yields the episode's number, and a function that plays it the same way each time."""
    from composer.evaluation.episodes import (
        episode_seed,
        open_recordings,
        replay,
        roll_out,
    )

    spec, evaluation = agent.policy.spec, settings.evaluation
    if data is None and (environment := rollout_environment(spec.simulator, evaluation)):
        number = number or 0
        with environment.make(spec, evaluation, settings.data.root) as env:
            yield number, partial(roll_out, agent, env, episode_seed(evaluation, number))
        return
    # An episode that training left out can be traced too.
    chosen = settings.data.episodes if data is None and number is None else []
    opened = settings.data.model_copy(update={"episodes": chosen})
    dataset = open_recordings(agent, settings.data.root if data is None else data, opened)
    # results.json lists held-out episodes, and CALVIN numbers its two splits separately.
    held_out = dataset.held_out() if data is None else None
    if held_out and (number is None or any(span.number == number for span in held_out.spans)):
        dataset = held_out
    episode = dataset[0] if number is None else dataset.episode(number)
    seed = episode_seed(evaluation, episode.span.number)
    yield episode.span.number, partial(replay, agent, episode, seed)


def _write(traces: Traces, out: Path) -> None:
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

"""Shows which skill and which objects a policy chose in one episode, and what if it had not."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import composer
from composer.envs.catalogue import rollout_environment
from composer.policy.config import in_run
from composer.policy.overrides import EXPLAINED
from composer.policy.settings import load_evaluation
from composer.recipe.schema import Reevaluation
from composer.system.command import add_device, add_policy, parser_for, run_command
from composer.system.console import console
from composer.system.errors import InputError
from composer.system.folders import claimed, require_free, user_path

if TYPE_CHECKING:
    from composer.runtime.agent import Agent
    from composer.trace.explanation import Explanation
    from composer.trace.trace import Intervention, Trace

Play = Callable[["Intervention"], "Trace"]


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
    parser.add_argument("--trace", metavar="FILE", help="open this trace of a robot's episode")
    parser.add_argument(
        "--out", type=user_path, metavar="DIR", help="default: explain-N/ in the run"
    )
    change = parser.add_argument_group("intervention, shown beside the original")
    change.add_argument("--force-skill", metavar="NAME")
    change.add_argument(
        "--drop-slot",
        dest="drop_slots",
        action="append",
        default=[],
        metavar="NAME",
        help="a slot's name or number",
    )
    change.add_argument("--instruction", metavar="TEXT")
    change.add_argument("--from-step", type=int, default=0, metavar="T")
    options = parser.parse_intermixed_args(arguments)
    if options.from_step and not _changes(
        options.force_skill, options.drop_slots, options.instruction
    ):
        parser.error("--from-step needs --force-skill, --drop-slot or --instruction")
    if out := vars(options).pop("out"):
        require_free(out)
    explanation = explain_episode(**vars(options))
    with claimed(out, in_run(options.run, f"explain-{explanation.episode}")) as out:
        console.print(str(explanation), end="\n\n")
        explanation.save(out)
    console.print(f"Page   {out / 'trace.html'}\nVideo, picture and JSON Lines are beside it.")


def explain_episode(
    run: str | Path,
    episode: int | None = None,
    *,
    data: str | Path | None = None,
    trace: str | Path | None = None,
    force_skill: str | None = None,
    drop_slots: Sequence[int | str] = (),
    instruction: str | None = None,
    from_step: int = 0,
    overrides: Sequence[str] = (),
    device: str = "auto",
) -> "Explanation":
    """Traces one episode as `python -m composer.explain` does, and writes nothing."""
    if min(episode or 0, from_step) < 0:
        raise InputError("Episodes and steps are counted from 0.")
    if trace is not None and (episode, data) != (None, None):
        raise InputError("--trace names the episode already. Leave out --episode and --data.")
    settings = load_evaluation(Path(run).expanduser(), overrides, EXPLAINED)
    # Torch takes seconds to import, and bad input should not have to wait for it.
    from composer.policy.weights import load_policy
    from composer.robot.recording import Recording
    from composer.runtime.agent import Agent
    from composer.runtime.dropping import require_names, slot_keys
    from composer.system.devices import one_thread
    from composer.trace.explanation import Explanation
    from composer.trace.trace import Intervention

    player: AbstractContextManager[tuple[int, Play]]
    if recording := None if trace is None else Recording(Path(trace).expanduser()):
        agent, said = composer.load(run, device, overrides=recording.overrides(overrides)), None
        player = nullcontext((recording.conditions.episode, partial(recording.play, agent)))
    else:
        model, candidates = settings.model, settings.evaluation.candidates
        agent = Agent(*load_policy(Path(run), model), device, candidates)
        said = settings.evaluation.instruction
        player = _player(agent, settings, None if data is None else str(data), episode)
    instead = said if instruction is None else instruction
    dropped = tuple(sorted(slot_keys(drop_slots), key=str))
    agent.check(instead or "", force_skill, dropped)
    with player as (number, play), one_thread():
        original = play(Intervention(instruction=said))
        if recording and (time := recording.first_difference(original)) is not None:
            original.about["outcome"] = f"not what the robot did, from step {time} on"
            console.print(
                f"Warning: from step {time}, this policy decides otherwise than on the robot, "
                f"which ran '{recording.conditions.policy}'. The trace's files say what happened."
            )
        if from_step >= len(original.moments):
            raise InputError(f"This episode has {len(original.moments)} steps. Lower --from-step.")
        if not (changes := _changes(force_skill, dropped, instruction)):
            return Explanation(number, original)
        changed = play(Intervention(force_skill, dropped, instead, from_step, said))
    seen = {name for step in changed.steps[from_step:] for name in step.slot_names if name}
    require_names(dropped, seen, f"in this episode from step {from_step} on")
    return Explanation(number, original, changed, f"From step {from_step}: {changes}")


def _changes(
    force_skill: str | None, drop_slots: Sequence[int | str], instruction: str | None
) -> str:
    changes = [
        f"drop “{slot}”" if isinstance(slot, str) else f"drop slot #{slot}" for slot in drop_slots
    ]
    changes += [f"force “{force_skill}”"] * (force_skill is not None)
    changes += [f"say “{instruction}”"] * (instruction is not None)
    return ", ".join(changes)


@contextmanager
def _player(
    agent: "Agent", settings: Reevaluation, data: str | None, number: int | None
) -> Iterator[tuple[int, Play]]:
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


if __name__ == "__main__":
    run_command(main)

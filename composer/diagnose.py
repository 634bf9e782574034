"""Says why episodes failed: those of a robot, or those of the run's own evaluation."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from composer.policy.config import in_run, is_on_hub, read_json, read_stored
from composer.policy.settings import load_evaluation
from composer.recipe.schema import Reevaluation
from composer.system.atomic import write_whole
from composer.system.command import add_device, add_policy, parser_for, run_command
from composer.system.console import console
from composer.system.errors import InputError
from composer.system.folders import claimed, user_path

if TYPE_CHECKING:
    from composer.diagnosis.digest import Digest


def main(arguments: list[str] | None = None) -> None:
    parser = parser_for("diagnose", __doc__)
    add_policy(parser)
    add_device(parser)
    parser.add_argument(
        "--traces", type=user_path, metavar="FOLDER", help="a folder of a robot's traces"
    )
    parser.add_argument(
        "--failed", type=int, nargs="+", metavar="N", help="which of the robot's episodes failed"
    )
    parser.add_argument(
        "--out", type=user_path, metavar="DIR", help="default: diagnosis/ in the run"
    )
    options = parser.parse_intermixed_args(arguments)

    run = options.run
    if bool(options.traces) != bool(options.failed):
        raise InputError("Give --traces and --failed together, as in --traces FOLDER --failed 2 5.")
    settings = load_evaluation(run, options.overrides)
    if options.traces:
        source, episodes = _robots_episodes(options.traces, options.failed)
    else:
        source, episodes = run, _runs_episodes(run)
    from composer.diagnosis.digest import read_digest
    from composer.diagnosis.failures import closing_words, diagnose
    from composer.trace.html import write_html
    from composer.trace.report import link_to

    with claimed(options.out, in_run(run, "diagnosis")) as out:
        spec = read_stored(run).spec
        digest = read_digest(run, spec) or _new_digest(run, settings, options.device)
        results = diagnose(episodes, spec, digest, source, out)
        if "failures" not in results:
            console.print(
                "No episode of this run failed. For a robot's, add --traces and --failed."
            )
            return
        for episode in results["per_episode"]:
            if not episode["success"]:
                console.print(
                    f"Episode {episode['episode']}, step {episode['failed_at']}: "
                    f"{episode['cause']}. {episode['evidence']}"
                )
        shown = {"name": source.absolute().name, "link": link_to(source, out), "results": results}
        write_html("diagnosis.html.jinja", out / "failures.html", run=shown, pictures=".")
        write_whole(out / "failures.json", json.dumps(results, indent=2))
        console.print("", *closing_words(results), sep="\n")
        console.print(f"\nReport   {out / 'failures.html'}\nResults  {out / 'failures.json'}")


def _new_digest(run: Path, settings: Reevaluation, device: str) -> "Digest | None":
    """Gives a run of an earlier release its digest, if its demonstrations are known."""
    from composer.data.cache import FrameCache
    from composer.data.splits import training_part
    from composer.diagnosis.digest import DIGEST, write_digest
    from composer.diagnosis.digesting import make_digest
    from composer.envs.catalogue import recordable
    from composer.envs.recordings import cached_recording
    from composer.evaluation.episodes import open_recordings
    from composer.policy.weights import load_policy
    from composer.runtime.agent import Agent

    data = settings.data
    root, recorder = data.root, recordable().get(data.record)
    if root is None and recorder and data.demonstrations and (run / "recipe.yaml").exists():
        root = str(cached_recording(recorder, data.demonstrations, data.cameras))
    if root is None:
        return None
    agent = Agent(*load_policy(run, settings.model), device)
    try:
        dataset = training_part(data, open_recordings(agent, root, data))
    except InputError as error:
        raise InputError(
            f"'{run}' has no {DIGEST}, and its demonstrations cannot be used to make one. {error}\n"
            "Say where they are now with data.root=PATH."
        ) from None
    frames = FrameCache(dataset, list(agent.policy.spec.cameras), data)
    digest = make_digest(agent, frames)
    if not is_on_hub(run):
        console.print(f"Wrote {write_digest(digest, run)}")
    return digest


def _runs_episodes(run: Path) -> list[dict[str, Any]]:
    path = run / "results.json"
    return read_json(path).get("per_episode", []) if path.exists() else []


def _robots_episodes(folder: Path, failed: list[int]) -> tuple[Path, list[dict[str, Any]]]:
    """The traces' folder, and entries as in `results.json`, numbered as the files are."""
    from composer.robot.recording import Recording
    from composer.trace.saved import find_traces

    source, entries = find_traces(folder)
    numbers = [entry["episode"] for entry in entries]
    if missing := set(failed) - set(numbers):
        raise InputError(
            f"'{folder}' has no episode {min(missing)}. Its {len(numbers)} episodes have numbers "
            f"from {min(numbers)} to {max(numbers)}."
        )
    episodes = []
    for entry in entries:
        recording = Recording(source / entry["trace"])
        said, refused = (
            str(recording.lines[-1].get("instruction", "")),
            recording.conditions.refused,
        )
        outcome = {"success": entry["episode"] not in failed, "instruction": said}
        episodes.append(entry | outcome | ({"refused": refused} if refused else {}))
    return source, episodes


if __name__ == "__main__":
    run_command(main)

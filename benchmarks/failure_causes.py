"""How often the cause that a diagnosis gives agrees with the simulator's own account.

python -m benchmarks.failure_causes RUN --out FOLDER [--split S] [--first N] [--starts N] [--each N]

It plays the starts, keeps the natural failures, and disturbs starts that succeed until `--each`
have failed in each of five ways. FOLDER gets their traces and true facts. If it has them already,
they are only diagnosed again. The run needs its `demonstrations.json`, and the tabletop or the
simulated SO-101 for a world.
"""

import argparse
import json
from collections import Counter
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.failures.account import account
from benchmarks.failures.play import collect
from composer.diagnosis.attempt import read_attempt
from composer.diagnosis.digest import DIGEST, read_digest
from composer.diagnosis.rules import ANOTHER, GRASP, NOT_SEEN, STALLED, UNFAMILIAR, UNKNOWN, Rules
from composer.envs import SPLITS
from composer.envs.catalogue import environment_of
from composer.evaluation.statistics import success_rate
from composer.policy.config import read_stored
from composer.policy.settings import load_evaluation
from composer.policy.weights import load_policy
from composer.runtime.agent import Agent
from composer.system.command import run_command
from composer.system.devices import one_thread
from composer.system.errors import InputError
from composer.trace.saved import SavedTrace

CAUSES = (NOT_SEEN, ANOTHER, GRASP, STALLED, UNFAMILIAR, UNKNOWN)


def play(run: Path, split: str, starts: range, each: int, out: Path) -> None:
    settings = load_evaluation(run, [f"evaluation.split={split}"])
    agent = Agent(*load_policy(run, settings.model))
    environment = environment_of(agent.policy.spec.simulator, settings.evaluation)
    if environment is None:
        raise InputError(f"'{run}' has no simulator. Name a run of the tabletop or the SO-101.")
    known = _outcomes(run, split)
    with environment.make(agent.policy.spec, settings.evaluation) as env, one_thread():
        collect(agent, env, {seed: known.get(seed) for seed in starts}, each, out)


def _outcomes(run: Path, split: str) -> dict[int, bool]:
    """Those of the run's own evaluation, whose successes need not be played again."""
    results = json.loads((run / "results.json").read_bytes())
    is_same = results["evaluation"]["split"] == split
    return {entry["seed"]: entry["success"] for entry in results["per_episode"] if is_same}


def compare(rules: Rules, folder: Path) -> list[dict[str, Any]]:
    cases = []
    for path in sorted(folder.glob("episode_*.json")):
        facts = json.loads(path.read_bytes())
        cause, step = account(facts)
        attempt = read_attempt(SavedTrace.read(folder, {"trace": f"{path.stem}.jsonl"}), rules.spec)
        told = rules.cause_of(attempt, facts["refused"])
        case = {"true": cause, "told": told.cause, "success": cause == told.cause}
        case["steps_off"] = None if step is None else abs(told.step - step)
        cases.append(case | {"disturbance": facts["disturbance"]})
    return cases


def print_figures(cases: list[dict[str, Any]]) -> None:
    sets = {"All": cases, "Caused": [case for case in cases if case["disturbance"]]}
    for name in sorted({case["disturbance"] for case in cases}):
        sets[name or "Natural"] = [case for case in cases if case["disturbance"] == name]
    for name, own in filter(lambda pair: pair[1], sets.items()):
        rate, agreed = success_rate(own), sum(case["success"] for case in own)
        low, high = rate["interval"]
        print(
            f"{name:<12}{agreed:>4} of {len(own):<4}{rate['success']:.1%} ({low:.1%} to {high:.1%})"
        )
    for name in ("Natural", "Caused"):
        pairs = Counter((case["true"], case["told"]) for case in sets.get(name, []))
        print(f"\n{name}: the simulator's account (down) against the diagnosis (across)")
        for true in CAUSES:
            print(f"{true:<24}", *(f"{pairs[true, told]:>4}" for told in CAUSES))
    agreed = [case for case in cases if case["success"] and case["steps_off"] is not None]
    for cause in CAUSES:
        if steps := [case["steps_off"] for case in agreed if case["true"] == cause]:
            print(f"{cause}: where they agree, the steps differ by a median of {median(steps):g}")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.failure_causes", description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--out", type=Path, required=True, metavar="FOLDER")
    parser.add_argument("--split", choices=SPLITS, default="exam")
    parser.add_argument("--starts", type=int, default=200, metavar="N")
    parser.add_argument("--first", type=int, default=0, metavar="SEED")
    parser.add_argument("--each", type=int, default=16, metavar="N")
    options = parser.parse_args()
    spec = read_stored(options.run).spec
    if (digest := read_digest(options.run, spec)) is None:
        raise InputError(f"The run has no {DIGEST}. Run: python -m composer.diagnose {options.run}")
    if not any(options.out.glob("episode_*.json")):
        starts = range(options.first, options.first + options.starts)
        play(options.run, options.split, starts, options.each, options.out)
    print_figures(compare(Rules(spec, digest), options.out))


if __name__ == "__main__":
    run_command(main)

"""Gives each failed episode of some results its cause, its step and its nearest demonstration."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from composer.data.images import resized
from composer.diagnosis.advice import advice, grouped, untold
from composer.diagnosis.attempt import read_attempt
from composer.diagnosis.digest import Digest
from composer.diagnosis.rules import Rules
from composer.envs.base import Outcome
from composer.policy.spec import Spec
from composer.trace.saved import SavedTrace

PICTURES = "failures"
GAP = 4
"""White pixels between the two halves of a picture."""


def diagnose(
    episodes: Sequence[Outcome], spec: Spec, digest: Digest | None, source: Path, out: Path
) -> dict[str, Any]:
    """The results' `per_episode` and `failures`. Traces lie in `source`; pictures go to `out`."""
    if all(episode["success"] for episode in episodes):
        return {"per_episode": list(episodes)}
    rules = Rules(spec, digest)
    told = [e if e["success"] else e | _diagnosis(e, rules, source, out) for e in episodes]
    groups = grouped([episode for episode in told if not episode["success"]])
    notes = untold(spec, digest)
    failures = {"groups": groups, "advice": advice(groups, told, digest), "notes": notes}
    return {"per_episode": told, "failures": failures}


def closing_words(results: dict[str, Any]) -> list[str]:
    """What a command prints of the failures."""
    failures = results.get("failures")
    return [*failures["advice"], *(f"Note: {n}" for n in failures["notes"])] if failures else []


def _diagnosis(episode: Outcome, rules: Rules, source: Path, out: Path) -> dict[str, Any]:
    attempt = read_attempt(SavedTrace.read(source, episode), rules.spec)
    cause, step, evidence = rules.cause_of(attempt, episode.get("refused", ""))
    found: dict[str, Any] = {
        "cause": cause,
        "failed_at": attempt.start + step,
        "evidence": evidence,
    }
    if rules.likeness:
        look = attempt.look_at(step)
        shown, view = rules.likeness.nearest(attempt.instruction, attempt.states[step], look.image)
        nearest = {"episode": shown.episode, "step": view.step, "instruction": shown.instruction}
        if look.image.size:
            nearest["picture"] = picture = f"{PICTURES}/episode_{episode['episode']:04d}.jpg"
            _write_pair(look.image, view.image, out / picture)
        found["nearest_demonstration"] = nearest
    return found


def _write_pair(own: np.ndarray, demonstrated: np.ndarray, path: Path) -> None:
    gap = np.full((len(own), GAP, 3), 255, np.uint8)
    path.parent.mkdir(parents=True, exist_ok=True)
    pair = np.hstack([own, gap, resized(demonstrated, own.shape[:2])])
    Image.fromarray(pair).save(path, quality=88)

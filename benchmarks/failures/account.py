"""The simulator's own account of a failure, from true poses, contacts and masks.

It shares no code with `composer.diagnosis`. The first of these that holds is the cause:

1. Unfamiliar: the light, the table or the camera was put outside the range of the training scenes.
2. Not seen: until the robot touched it, one of the task's objects had no slot in most decisions.
3. Another object: the first object held was not the one to handle. Or until the robot touched one
   of the task's objects, most decisions chose an object that is not the task's, and not that one.
4. Grasp: the fingers closed at the object, and did not get it or lost it, twice or the last time.
5. Stalled: in the last third, the hand was nearly always where it had been a second or more before.
6. Unknown.
"""

from itertools import groupby
from typing import Any

import numpy as np

AT_OBJECT, SAME_PLACE = 0.07, 0.02
"""In metres."""
SHORTEST_GRASP, SHORTEST_HOLD = 0.2, 0.15
"""In seconds."""
NEARLY_ALWAYS = 0.8

Facts = dict[str, Any]
"""`targets`, `needs_grasp`, `is_unfamiliar`, `fps`, and lists of `steps` and `decisions`."""


def account(facts: Facts) -> tuple[str, int | None]:
    """The cause, and the step at which it began."""
    if facts["is_unfamiliar"]:
        return "unfamiliar scene", 0
    for cause, test in [
        ("object not seen", _not_seen),
        ("another object chosen", _another_object),
        ("grasp missed or slipped", _failed_grasp),
        ("stalled or circling", _stalled),
    ]:
        if (step := test(facts)) is not None:
            return cause, step
    return "unknown", None


def _approach(facts: Facts, target: str) -> list[Facts]:
    """The decisions until the robot first touched the object."""
    steps = facts["steps"]
    touch = next((time for time, step in enumerate(steps) if target in step["touched"]), len(steps))
    return [decision for decision in facts["decisions"] if decision["step"] <= touch]


def _not_seen(facts: Facts) -> int | None:
    for target in facts["targets"]:
        decisions = _approach(facts, target)
        unseen = [d["step"] for d in decisions if target not in d["seen"]]
        if 2 * len(unseen) > len(decisions):
            return unseen[0]
    return None


def _another_object(facts: Facts) -> int | None:
    targets = facts["targets"]
    for target in targets:
        decisions = _approach(facts, target)
        wrong = [
            d["step"]
            for d in decisions
            if target not in d["chosen"] and {*d["chosen"]} - {*targets}
        ]
        if 2 * len(wrong) > len(decisions):
            return wrong[0]
    held = [(time, step["held"]) for time, step in enumerate(facts["steps"]) if step["held"]]
    return held[0][0] if held and targets[0] not in held[0][1] else None


def _failed_grasp(facts: Facts) -> int | None:
    target, fps, failed, was_good = facts["targets"][0], facts["fps"], [], True
    hold = round(SHORTEST_HOLD * fps)
    for closes, group in groupby(enumerate(facts["steps"]), lambda pair: pair[1]["closes"]):
        times, steps = zip(*group, strict=True)
        is_attempt = times[0] > 0 and steps[0]["distance"] < AT_OBJECT
        if facts["needs_grasp"] and closes and is_attempt and len(steps) >= SHORTEST_GRASP * fps:
            holding = [time for time, s in zip(times, steps, strict=True) if target in s["held"]]
            was_good = bool(holding) and holding[-1] > times[-1] - hold
            failed += [] if was_good else [holding[-1] if holding else times[0]]
    return failed[0] if len(failed) > 1 or not was_good else None


def _stalled(facts: Facts) -> int | None:
    hand, second = np.array([step["hand"] for step in facts["steps"]]), round(facts["fps"])
    distances = np.linalg.norm(hand[:, None] - hand, axis=-1)
    is_old = np.tril(distances < SAME_PLACE, -second).any(1)
    if is_old[-len(hand) // 3 :].mean() < NEARLY_ALWAYS:
        return None
    since = next(
        time for time in range(len(hand)) if is_old[time:].mean() >= NEARLY_ALWAYS and is_old[time]
    )
    return since - second

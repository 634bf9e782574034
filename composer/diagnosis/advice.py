"""Groups failures by cause and task, and says what to do about the largest group."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from composer.diagnosis.digest import Digest
from composer.diagnosis.rules import ANOTHER, GRASP, NOT_SEEN, STALLED, UNFAMILIAR, UNKNOWN
from composer.diagnosis.things import words_in
from composer.envs.base import Outcome
from composer.policy.spec import Spec
from composer.trace.saved import task_of

REMEDIES = {
    UNFAMILIAR: "Put the cameras, the light and the table back as they were in the demonstrations, "
    "or record some of {task} in the new scene and train on both, with init=RUN and data.mix.",
    NOT_SEEN: "Check that the first camera shows the objects of {task}. If it does, record "
    "demonstrations with them in those places, and raise world.frames or world.slots.",
    ANOTHER: "Record more demonstrations of {task} in which the object that was wrongly chosen "
    "lies on the table too, and word them as these instructions are worded.",
    GRASP: "Check the fingers' grip and the cameras' mounts. Then record more demonstrations of "
    "{task} with the object where it lay here, and in some of them miss and grasp again.",
    STALLED: "Check that nothing blocked the robot. Then record demonstrations of {task} that "
    "start from where it got stuck, and finish the task from there.",
    UNKNOWN: "Watch these episodes, those of {task} first. If the robot was on its way, allow it "
    "more time.",
}
LEAST_FAILURES, MOST_WORDS = 3, 4
"""A new word is pointed out from this many failures on, and no more words than this are."""


def grouped(failures: Sequence[Outcome]) -> list[dict[str, Any]]:
    """For each cause, the numbers of its episodes by task. Larger groups come first."""
    groups = []
    for cause, count in Counter(failure["cause"] for failure in failures).most_common():
        own = [failure for failure in failures if failure["cause"] == cause]
        tasks = {
            task: [failure["episode"] for failure in own if task_of(failure) == task]
            for task, _ in Counter(map(task_of, own)).most_common()
        }
        groups.append({"cause": cause, "count": count, "tasks": tasks})
    return groups


def advice(
    groups: list[dict[str, Any]], episodes: Sequence[Outcome], digest: Digest | None
) -> list[str]:
    """Sentences on the first of `groups`. `episodes` include the successes."""
    largest, total = groups[0], sum(group["count"] for group in groups)
    task, numbers = next(iter(largest["tasks"].items()))
    named = f"'{task}'" if task else "the task"
    sentences = [
        f"Largest group: {largest['cause']}, in {largest['count']} of {total} failures"
        + (f", {len(numbers)} of them in {named}." if task else "."),
        REMEDIES[largest["cause"]].format(task=named),
    ]
    if digest and digest.words and (new := _failing_words(episodes, set(digest.words))):
        sentences.append(
            f"No demonstration has these words, and most episodes with them failed: {new}. "
            "Add them to the demonstrations' instructions, or avoid them."
        )
    return sentences


def untold(spec: Spec, digest: Digest | None) -> list[str]:
    """Says which causes cannot be told for this policy, and why."""
    if digest is None:
        return [
            "The run has no demonstrations.json, so only stalls and refusals can be told. To make "
            "it from the demonstrations, run: python -m composer.diagnose RUN data.root=PATH"
        ]
    limits = [
        (spec.cameras, "An unfamiliar scene cannot be told without a camera."),
        (
            digest.meanings,
            "An unseen or wrongly chosen object cannot be told: the policy has no slots, or in "
            "the demonstrations it does not choose the same object for the same word.",
        ),
        (
            any(grasp.caught for grasp in digest.grasps),
            "A failed grasp cannot be told: no demonstration shows a gripper closing on anything.",
        ),
    ]
    return [sentence for evidence, sentence in limits if not evidence]


def _failing_words(episodes: Sequence[Outcome], known: set[str]) -> str:
    uses, failures = Counter[str](), Counter[str]()
    for episode in episodes:
        new = sorted(words_in(episode["instruction"]) - known)
        uses.update(new)
        failures.update([] if episode["success"] else new)
    counts = [
        f"{word} ({count} of {uses[word]})"
        for word, count in failures.most_common()
        if count >= LEAST_FAILURES and 2 * count > uses[word]
    ]
    return ", ".join(counts[:MOST_WORDS])

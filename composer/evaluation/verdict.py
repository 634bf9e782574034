"""Says in plain words what a policy's errors on held-out episodes show, and what they cannot."""

from typing import Any, NamedTuple

import numpy as np

POLICY, STILL, REPEAT = "policy", "hold_still", "repeat_last_action"
BLACK, OTHER = "black_images", "other_episodes_images"

CLEARLY = 1.1
"""One error is above another if it is this many times as large, and larger in most episodes."""
UNMOVED = 0.05
"""Images make no difference if they change the actions by less than this share of the error."""
REPEATING_WINS = 1.0
"""Up to this many seconds ahead, repeating predicts a smooth motion about as well as can be."""


class Errors(NamedTuple):
    misses: dict[str, np.ma.MaskedArray]
    """For each predictor: decisions x steps x columns, signed, in standard deviations."""
    episodes: np.ndarray
    """The episode of each decision."""

    def mean(self, name: str, decisions: Any = slice(None), steps: slice = slice(None)) -> float:
        return float(np.ma.filled(abs(self.misses[name][decisions, steps]).mean(), 0))

    def is_above(self, worse: str, better: str, steps: slice = slice(None)) -> bool:
        each = [self.episodes == episode for episode in np.unique(self.episodes)]
        agreeing = sum(self.mean(worse, own, steps) > self.mean(better, own, steps) for own in each)
        is_larger = self.mean(worse, steps=steps) > CLEARLY * self.mean(better, steps=steps)
        return is_larger and 2 * agreeing > len(each)

    def changes_actions(self, name: str) -> bool:
        change = abs(self.misses[name] - self.misses[POLICY]).mean()
        return bool(change > UNMOVED * self.mean(POLICY))


def verdict(errors: Errors, fps: float | None) -> list[str]:
    """A sentence on whether the policy has learned, and if it has cameras, one on their use."""
    if not errors.misses[POLICY].count():
        return ["This data cannot tell whether the policy has learned: its actions never vary."]
    return [_on_learning(errors, fps), *([_on_cameras(errors)] if OTHER in errors.misses else [])]


def _on_learning(errors: Errors, fps: float | None) -> str:
    # The end of the longest stretch that the episodes can show, where repeating is weakest.
    length = int(errors.misses[POLICY].count((0, 2)).nonzero()[0][-1]) + 1
    late = slice(length - max(1, length // 4), length)
    ahead = f"{length / fps:.1f} s ahead" if fps else f"{length} steps ahead"
    own, still, repeat = (errors.mean(name, steps=late) for name in (POLICY, STILL, REPEAT))
    figures = (
        f"Towards the end of a chunk, {ahead}, its error is {own:.2f} standard deviations, "
        f"against {still:.2f} for holding still and {repeat:.2f} for repeating the last action."
    )
    if not errors.is_above(STILL, POLICY, late):
        return f"The policy has not learned: it predicts no better than holding still. {figures}"
    if errors.is_above(REPEAT, POLICY, late):
        return f"The policy has learned to predict the demonstrations. {figures}"
    is_short = not fps or length / fps < REPEATING_WINS
    reason = "as is usual for short chunks" if is_short else "which smooth motions make hard"
    return (
        "This data cannot tell how well the policy has learned. It beats holding still but not "
        f"repeating, {reason}. {figures}"
    )


def _on_cameras(errors: Errors) -> str:
    if not (errors.changes_actions(OTHER) or errors.changes_actions(BLACK)):
        return (
            "The policy is blind: it acts the same with black images, or another episode's, as "
            "with the right ones. It will not follow an object that is put elsewhere."
        )
    change = errors.mean(OTHER) / errors.mean(POLICY) - 1
    figure = f"with another episode's images, its error changes by {change:+.0%}"
    if errors.is_above(OTHER, POLICY):
        return f"The policy uses its cameras: {figure}."
    return (
        f"This data cannot tell whether the policy uses its cameras: {figure}. Either it is "
        "blind, or the state alone predicts these demonstrations. Record episodes in which the "
        "objects lie in different places."
    )

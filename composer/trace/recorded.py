"""Sets the chunks predicted in a recorded episode against what the demonstration then did.

Every decision there starts from the demonstration's own state. The first few actions of a chunk
therefore lie close to the demonstration's whatever the policy sees, and only whole chunks tell.
"""

from typing import NamedTuple

import numpy as np

from composer.data.angles import shortest
from composer.trace.trace import Trace

CAVEAT = (
    "The states and images are the demonstration's: the policy moved nothing. Each chunk starts "
    "from the demonstrated state, so even a blind policy stays close at first."
)


class Prediction(NamedTuple):
    """One decision's chunk and two baselines, each as steps x columns up to the episode's end."""

    chunk: np.ndarray
    hold_still: np.ndarray
    repeat_last_action: np.ndarray


def predictions(trace: Trace) -> dict[int, Prediction]:
    """By the step of each decision. An episode that is not a recording has none."""
    if not trace.is_recorded:
        return {}
    found, spec = {}, trace.agent.policy.spec
    for time, takeover in trace.takeovers.items():
        chunk = trace.moments[takeover].chunk[: len(trace.moments) - time]
        last = trace.moments[max(0, time - 1)].observation["action"]
        still = spec.holding_action(trace.moments[time].observation["state"], last)
        found[time] = Prediction(chunk, *(np.tile(a, (len(chunk), 1)) for a in (still, last)))
    return found


def errors_in_words(trace: Trace) -> str:
    """The mean error of the chunks and of the baselines, or "" if there is nothing to measure."""
    policy, misses = trace.agent.policy, []
    for time, predicted in predictions(trace).items():
        if time:  # The first frame has no action before it to repeat.
            following = trace.moments[time : time + len(predicted.chunk)]
            misses.append(np.stack(predicted) - [m.observation["action"] for m in following])
    if not misses:
        return ""
    missed = abs(shortest(np.concatenate(misses, 1), policy.spec.action_periods))
    own, *baselines = (missed / trace.action_spans).mean((1, 2))
    return (
        f"Whole chunks miss what followed by {own:.1%} of an action's range. Holding still misses "
        f"by {baselines[0]:.1%}, and repeating the last action by {baselines[1]:.1%}."
        + " The policy is no better than that here."
        * bool(own >= min(baselines))
    )

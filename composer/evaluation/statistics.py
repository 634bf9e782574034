"""Success rates with their uncertainty."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import mean
from typing import Any

from scipy.stats import binomtest

Outcome = dict[str, Any]


def success_rate(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """The share of episodes that succeeded, with Wilson's 95% interval."""
    wins = sum(outcome["success"] for outcome in outcomes)
    low, high = binomtest(wins, len(outcomes)).proportion_ci(0.95, "wilson")
    return {
        "episodes": len(outcomes),
        "success": wins / len(outcomes),
        "interval": [float(low), float(high)],
    }


def summarise(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    kinds = sorted({outcome["kind"] for outcome in outcomes})
    per_task = {kind: success_rate([o for o in outcomes if o["kind"] == kind]) for kind in kinds}
    measures = defaultdict(list)
    for outcome in outcomes:
        for name, value in outcome.get("measures", {}).items():
            measures[name].append(value)
    return success_rate(outcomes) | {
        "measures": {name: mean(values) for name, values in measures.items()},
        "per_task": per_task,
        "per_episode": list(outcomes),
    }

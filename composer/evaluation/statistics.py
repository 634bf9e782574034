"""Success rates with their uncertainty."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import mean
from typing import Any

from scipy.stats import binomtest

from composer.envs.base import Environment, Outcome


def success_rate(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """The share of episodes that succeeded, with Wilson's 95% interval."""
    wins = sum(outcome["success"] for outcome in outcomes)
    low, high = binomtest(wins, len(outcomes)).proportion_ci(0.95, "wilson")
    return {
        "episodes": len(outcomes),
        "success": wins / len(outcomes),
        "interval": [float(low), float(high)],
    }


def summarise(outcomes: Sequence[Outcome], environment: Environment) -> dict[str, Any]:
    """Success over all and for each kind of task, with the environment's own figures."""
    attempts = [attempt for outcome in outcomes for attempt in environment.attempts(outcome)]
    kinds = sorted({attempt["kind"] for attempt in attempts})
    per_task = {kind: success_rate([a for a in attempts if a["kind"] == kind]) for kind in kinds}
    measures = defaultdict(list)
    for outcome in outcomes:
        for name, value in outcome.get("measures", {}).items():
            measures[name].append(value)
    return {
        **success_rate(outcomes),
        **environment.score(outcomes),
        "measures": {name: mean(values) for name, values in measures.items()},
        "per_task": per_task,
        "per_episode": list(outcomes),
    }

"""A policy's costs: the latency of its decisions, its size, and the jitter of its actions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from composer.trace.trace import Trace

Costs = dict[str, Any]


def costs_of(trace: Trace) -> Costs:
    """One episode's costs, as JSON data. Jitter is the second difference of the scaled actions."""
    policy = trace.agent.policy
    actions = np.stack([step.action for step in trace.steps[:: trace.action_repeat]])
    scaled = actions / policy.action_normalizer.half_range.cpu().numpy()
    jolts = np.abs(np.diff(np.delete(scaled, policy.spec.switches, 1), 2, axis=0))
    return {
        "seconds": [trace.moments[time].seconds for time in trace.takeovers.values()],
        "jolts": (float(jolts.sum()), jolts.size),
        "device": trace.agent.device.type,
        "parameters": sum(weight.numel() for weight in policy.parameters()),
        "head_parameters": sum(weight.numel() for weight in policy.head.parameters()),
    }


def summarise_costs(episodes: Sequence[Costs]) -> dict[str, Any]:
    total, count = np.sum([costs["jolts"] for costs in episodes], 0)
    return {
        "latency_ms": 1000 * float(np.median([s for costs in episodes for s in costs["seconds"]])),
        "jitter": float(total / max(count, 1)),
        **{name: episodes[0][name] for name in ("device", "parameters", "head_parameters")},
    }

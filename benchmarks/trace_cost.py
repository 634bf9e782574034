"""Times a decision on one thread, and the part of it that only the trace needs.

python benchmarks/trace_cost.py RUN
"""

import sys
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

import gymnasium
import torch

import composer
from composer.evaluation.episodes import roll_out
from composer.trace.trace import Trace

EPISODES = 20

seconds: Counter[str] = Counter()


def timed(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    def run(*arguments: Any) -> Any:
        start = time.perf_counter()
        result = function(*arguments)
        seconds[name] += time.perf_counter() - start
        return result

    return run


torch.set_num_threads(1)
agent = composer.load(sys.argv[1])
# Encoding a new sentence is left out of the decision, which makes the trace's share no smaller.
agent.text.forward = timed("text", agent.text.forward)
agent._explained = timed("explaining", agent._explained)
agent.act = timed("acting", agent.act)
Trace.act = timed("acting and noting", Trace.act)
with gymnasium.make(agent.policy.spec.simulator) as env:
    decisions = sum(len(roll_out(agent, env, seed).takeovers) for seed in range(EPISODES))

bare = seconds["acting"] - seconds["explaining"] - seconds["text"]
tracing = seconds["explaining"] + seconds["acting and noting"] - seconds["acting"]
print(f"{decisions} decisions, {1000 * bare / decisions:.2f} ms each without the trace")
print(f"The trace adds {1000 * tracing / decisions:.2f} ms, or {tracing / bare:.1%}")

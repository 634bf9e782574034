"""Success and stalls on the tabletop, run in real time while every decision is made to be slow.

python benchmarks/asynchronous.py RUN EPISODES DELAY_MS [key=value ...]

Only an episode's first decision may keep the robot waiting, since it is not yet moving.
"""

import sys
import time

import gymnasium

import composer
from composer.evaluation.statistics import success_rate

run, episodes, delay_ms, *overrides = sys.argv[1:]
agent = composer.load(run, overrides=overrides)
plan = agent.plan


def slow_plan(*arguments: object) -> object:
    time.sleep(float(delay_ms) / 1000)
    return plan(*arguments)


agent.plan = slow_plan
outcomes, waits = [], []
with gymnasium.make(agent.policy.spec.simulator) as env:
    period = 1 / env.metadata["render_fps"]
    for seed in range(int(episodes)):
        observation, _ = env.reset(seed=seed)
        agent.reset(seed)
        step, over = agent.act(observation), False
        while not over:
            due = time.perf_counter() + period
            observation, _, success, timeout, _ = env.step(step.action)
            time.sleep(max(0, due - time.perf_counter()))
            if not (over := success or timeout):
                asked = time.perf_counter()
                step = agent.act(observation)
                waits.append((time.perf_counter() - asked, step.stalled))
        outcomes.append({"success": success})

rate = success_rate(outcomes)
print(f"Success {rate['success']:.1%} of {episodes}, 95% interval {rate['interval']}")
print(
    f"Of {len(waits)} steps, {sum(stalled > 0 for _, stalled in waits)} met a chunk that was late,"
)
print(f"and {sum(wait > period for wait, _ in waits)} took over a period.")
print(f"The slowest took {1000 * max(waits)[0]:.0f} ms.")

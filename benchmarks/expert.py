"""The scripted expert's success on the tabletop's exam, and an idle robot's.

python benchmarks/expert.py
"""

from collections.abc import Callable

import numpy as np

from composer.envs.tabletop.env import TabletopEnv


def successes(env: TabletopEnv, choose: Callable[[], np.ndarray], episodes: int) -> str:
    wins = 0
    for seed in range(episodes):
        env.reset(seed=seed)
        success = timeout = False
        while not (success or timeout):
            _, _, success, timeout, _ = env.step(choose())
        wins += success
    return f"{wins} of {episodes}"


env = TabletopEnv()
print("Expert:", successes(env, env.expert_action, 500))
print("Idle:", successes(env, lambda: np.eye(7)[6], 100))

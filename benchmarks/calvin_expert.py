"""The scripted expert's average length on CALVIN's first chains, and an idle robot's.

python benchmarks/calvin_expert.py CHAINS
"""

import sys
from collections.abc import Callable

import numpy as np

from composer.envs.calvin.env import CalvinEnv


def average_length(env: CalvinEnv, choose: Callable[[], np.ndarray], chains: int) -> str:
    lengths = []
    for number in range(chains):
        env.reset(seed=number)
        success = timeout = False
        while not (success or timeout):
            _, _, success, timeout, info = env.step(choose())
        lengths.append(info["measures"]["length"])
    error = 1.96 * np.std(lengths, ddof=1) / chains**0.5
    return f"{np.mean(lengths):.2f} ± {error:.2f} over {chains} chains"


env, chains = CalvinEnv(), int(sys.argv[1])
env.needed = ()
print("Expert:", average_length(env, env.expert_action, chains))
print("Idle:", average_length(env, lambda: np.eye(7)[6], max(2, chains // 10)))

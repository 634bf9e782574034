"""How often the obstacle that is about to be hit is among the chosen slots.

python benchmarks/pursuit.py RUN [EPISODES]

A decision counts if one step at full speed could touch that obstacle.
"""

import sys

import gymnasium

import composer
from composer.envs.pursuit.env import STRIDE
from composer.evaluation.statistics import success_rate
from composer.system.devices import one_thread
from perception.metrics import STANDS_FOR, ious

agent, env = composer.load(sys.argv[1]), gymnasium.make("composer/Pursuit-v0").unwrapped
chosen = []
with one_thread():
    for seed in range(int(sys.argv[2]) if sys.argv[2:] else 200):
        (observation, _), is_over = env.reset(seed=seed), False
        agent.reset(seed)
        while not is_over:
            step = agent.act(observation)
            if env.clearances.min() < STRIDE:
                mask = env.segmentation()[f"obstacle {env.clearances.argmin()}"]
                chosen.append((ious(step.masks, mask[None])[0, step.slots] > STANDS_FOR).any())
            observation, _, terminated, truncated, _ = env.step(step.action)
            is_over = terminated or truncated
print(f"Of {len(chosen)} decisions:", success_rate([{"success": bool(c)} for c in chosen]))

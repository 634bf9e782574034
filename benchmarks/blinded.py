"""Cuts a policy off from its slots, and gives the offline verdict on what is left.

python benchmarks/blinded.py RUN OUT

OUT gets the blinded policy, for `composer.evaluate`.
"""

import sys
from pathlib import Path

import torch

import composer
from composer.envs.catalogue import open_split
from composer.evaluation.offline import measure_offline
from composer.policy.weights import save_policy
from composer.recipe.loader import load_recipe

if __name__ == "__main__":
    run, out = map(Path, sys.argv[1:])
    agent, data = composer.load(run), load_recipe(run / "recipe.yaml")[0].data
    with torch.no_grad():
        agent.policy.vision.projector.first.weight[:, : -agent.policy.spec.proprioception] = 0
    save_policy(agent.policy, agent.text, out)
    print("\n".join(measure_offline(agent, open_split(data.root, data), seed=0)["verdict"]))

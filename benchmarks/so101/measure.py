"""The scripted operator's success on each task, with physics alone."""

import argparse

import numpy as np

from benchmarks.so101 import FPS
from benchmarks.so101.simulator import Simulator
from benchmarks.so101.teleoperator import demonstrate
from benchmarks.so101.things import NEW, TASKS
from composer.envs import SPLITS
from composer.system.command import run_command


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.so101.measure", description=__doc__)
    parser.add_argument("--episodes", type=int, default=100, metavar="N", help="for each task")
    parser.add_argument("--split", choices=SPLITS, default="exam")
    options = parser.parse_args()
    for task in (*TASKS, NEW):
        simulator = Simulator(task=task, split=options.split)
        played = [demonstrate(simulator, seed) for seed in range(options.episodes)]
        print(
            f"{task}: {sum(one.success for one in played)} of {len(played)} succeed, "
            f"{sum(one.grasps > 1 for one in played)} need another grasp, "
            f"and the mean is {np.mean([len(one.actions) for one in played]) / FPS:.1f} s"
        )


if __name__ == "__main__":
    run_command(main)

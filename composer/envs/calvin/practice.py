"""Chains and start poses drawn at random, for recording and tuning in any of the four scenes."""

import numpy as np

from composer.envs.calvin.chains import ROBOT, STARTS, Chain, draw_tasks, fixture_values
from composer.envs.calvin.layout import REST_HEIGHT, Layout
from composer.envs.calvin.rules import State, Task
from composer.envs.calvin.simulator import Simulator

APART = 0.13
"""The least distance between blocks on the table, and between a block and the button."""
CABINET_SIDES = {"slider_left": -0.14, "slider_right": 0.15}


def random_chain(rng: np.random.Generator, including: Task | None = None) -> Chain:
    while True:
        start = STARTS[rng.integers(len(STARTS))]
        tasks = draw_tasks(start, rng)
        if including is None or including in tasks:
            return Chain(start, tasks)


def random_start(simulator: Simulator, state: State, rng: np.random.Generator) -> None:
    layout, robot = Layout(simulator), ROBOT.copy()
    cabinet, taken, blocks = layout.fixture("cabinet"), [layout.fixture("button")[:2]], []
    low, high = simulator.surfaces["table"][:, 0]
    for colour in simulator.colours:
        if (place := getattr(state, f"{colour}_block")) in CABINET_SIDES:
            spot = np.array([cabinet[0] + CABINET_SIDES[place], 0.085]) + rng.uniform(-1, 1, 2) * [
                0.03,
                0.01,
            ]
        else:
            spots = rng.uniform([low, -0.135], [min(high, 0.25), -0.08], (64, 2))
            room = np.linalg.norm(spots[:, None] - taken, axis=-1).min(-1)
            taken.append(spot := spots[np.minimum(room, APART).argmax()])
        blocks += [*spot, REST_HEIGHT, 0, 0, np.pi / 2 + rng.uniform(-0.45, 0.45)]
    robot[7:14] += rng.normal(0, 0.03, 7)
    scene = np.array([*fixture_values(state), *blocks])
    scene[0] = min(scene[0], layout.door_travel)
    simulator.reset(robot, scene)

"""The 1,000 chains of CALVIN's long-horizon protocol, and the poses that they start from."""

from copy import deepcopy
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from composer.envs.calvin.rules import COLOURS, TASKS, State, Task, outcome

CHAINS, LENGTH = 1000, 5
ROBOT = np.array(
    [
        *(0.02586889, -0.2313129, 0.5712808, 3.09045411, -0.02908596, 1.50013585, 0.07999963),
        *(-1.21779124, 1.03987629, 2.11978254, -2.34205014, -0.87015899, 1.64119093, 0.55344928),
        1.0,
    ]
)
TABLE_SPOTS = ((0.0500000896, -0.120000177, 0.459990009), (0.229995412, -0.11999514, 0.45999001))
CABINET_SPOTS = {
    "slider_left": (-0.240851662, 0.0924044687, 0.460990009),
    "slider_right": (0.070341633, 0.0924044687, 0.460990009),
}
SLIDER_LEFT, DRAWER_OPEN, SWITCH_ON = 0.28, 0.22, 0.088

STARTS = [
    State._make((*fixtures, *places, 0))
    for fixtures in product((0, 1), (0, 1), ("right", "left"), ("closed", "open"))
    for places in product(("table", "slider_right", "slider_left"), repeat=3)
    if places.count("table") < 3 and all(places.count(side) < 2 for side in CABINET_SPOTS)
]
SHARES = [len(part) for part in np.array_split(range(CHAINS), len(STARTS))]
"""How many chains each start has."""


class Chain(NamedTuple):
    start: State
    tasks: tuple[Task, ...]


def official_chain(number: int) -> Chain:
    """The protocol's chain of this number. Only the chains of its start have to be drawn."""
    places = [(start, rank) for start, share in enumerate(SHARES) for rank in range(share)]
    start, rank = places[np.random.RandomState(0).permutation(CHAINS)[number]]
    return Chain(STARTS[start], _drawn(start, rank)[0])


@cache
def _drawn(start: int, rank: int) -> tuple[tuple[Task, ...], np.random.RandomState]:
    """A start's chain, and the generator as that one leaves it."""
    rng = deepcopy(_drawn(start, rank - 1)[1]) if rank else np.random.RandomState(start)
    return draw_tasks(STARTS[start], rng), rng


def draw_tasks(start: State, rng: np.random.RandomState | np.random.Generator) -> tuple[Task, ...]:
    """Draws until the tasks can be done in turn, and are of different categories."""
    while True:
        numbers = rng.permutation(len(TASKS))[:LENGTH].tolist()
        state: State | None = start
        if all(state := outcome(state, TASKS[number]) for number in numbers):
            tasks = tuple(TASKS[number] for number in numbers)
            if len({task.category for task in tasks}) == LENGTH:
                return tasks


def start_scene(state: State) -> np.ndarray:
    """CALVIN's `scene_obs` for scene D."""
    rng = np.random.RandomState(fnv1(f"dict_values({list(state)})"))
    first, second = (TABLE_SPOTS[index] for index in rng.permutation(2))
    on_table = {"red": first, "blue": second if state.red_block == "table" else first}
    blocks = []
    for colour in COLOURS:
        spot = CABINET_SPOTS.get(getattr(state, f"{colour}_block"), on_table.get(colour, second))
        blocks += [*spot, 0, 0, rng.uniform(3 * np.pi / 8, 5 * np.pi / 8)]
    return np.array([*fixture_values(state), *blocks])


def fixture_values(state: State) -> list[float]:
    """The first six numbers of `scene_obs`: slider, drawer, button, switch, bulb and LED."""
    doors = [SLIDER_LEFT * (state.slider == "left"), DRAWER_OPEN * (state.drawer == "open")]
    return [*doors, 0, SWITCH_ON * state.lightbulb, state.lightbulb, state.led]


def fnv1(text: str) -> int:
    """The FNV-1 hash as pyhash computes it: from 0, not from FNV's offset, and over UTF-16."""
    value = 0
    for byte in text.encode("utf-16-le"):
        value = (value * 0x01000193) % 2**32 ^ byte
    return value

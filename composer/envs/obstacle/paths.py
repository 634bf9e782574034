"""Draws the paths that policies took past the obstacle."""

import json
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from composer.envs.base import Evaluated
from composer.envs.obstacle.env import CLEARANCE, OBSTACLE_HEIGHT

PASSED = {"color": "#0072b2", "alpha": 0.25, "linewidth": 0.8}
FAILED = {"color": "#d55e00", "alpha": 0.7, "linewidth": 0.8, "linestyle": "--", "zorder": 3}


def draw_paths(columns: Mapping[str, Mapping[str, Evaluated]], path: Path) -> None:
    """A column for each policy, and a row for each of its tests."""
    rows = len(next(iter(columns.values())))
    figure = Figure(figsize=(max(5, 2.8 * len(columns)), 3 * rows + 0.5), layout="constrained")
    panels = figure.subplots(rows, len(columns), squeeze=False, sharex=True, sharey=True)
    for column, (policy, tests) in zip(panels.T, columns.items(), strict=True):
        for axes, (test, (folder, results)) in zip(column, tests.items(), strict=True):
            _draw(axes, folder, results["per_episode"])
            failures = f"{1 - results['success']:.0%} of {results['episodes']} fail"
            title = [*textwrap.wrap(policy, 32), *textwrap.wrap(test, 32), failures]
            axes.set_title("\n".join(title), size=9, parse_math=False)
    figure.supxlabel("x from the obstacle's centre. Dashed paths failed.", size=10)
    figure.supylabel("y", size=10)
    figure.savefig(path, dpi=100)


def _draw(axes: Axes, folder: Path, episodes: list[dict[str, Any]]) -> None:
    axes.add_patch(Circle((0, OBSTACLE_HEIGHT), CLEARANCE, color="#d5d8de"))
    for episode in episodes:
        lines = (folder / episode["trace"]).read_bytes().splitlines()
        x, y = np.array([json.loads(line)["state"] for line in lines]).T
        style: dict[str, Any] = PASSED if episode["success"] else FAILED
        axes.plot(x - episode["measures"]["offset"], y, **style)
    axes.set(xlim=(-1, 1), ylim=(0, 2), aspect="equal")
    axes.spines[["top", "right"]].set_visible(False)

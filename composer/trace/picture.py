"""One picture of a trace: what the policy saw, what it chose, and which skill it used."""

import textwrap
import warnings
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from composer.planning import Step
from composer.trace.trace import Trace
from perception.metrics import owners

COLUMNS = 7
SLOT_COLOURS = colormaps["tab20"]([*range(0, 20, 2), *range(1, 20, 2)])[:, :3]
INK = "#20242c"


def draw_trace(trace: Trace, path: Path) -> None:
    decisions = list(trace.takeovers.values())
    shown = [
        decisions[i]
        for i in np.unique(np.linspace(0, len(decisions) - 1, COLUMNS).round().astype(int))
    ]
    figure = Figure(figsize=(12, 6.1), layout="constrained")
    grid = figure.add_gridspec(3, COLUMNS, height_ratios=[1, 1, 1.15])
    words = textwrap.shorten(trace.moments[-1].observation["instruction"], 110)
    figure.suptitle(
        f"“{words}”  ·  {trace.outcome}" if words else trace.outcome,
        color=INK,
        fontsize=14,
        parse_math=False,
    )
    for column, time in enumerate(shown):
        chosen, slots = (figure.add_subplot(grid[row, column]) for row in (0, 1))
        _draw_choice(chosen, trace.scene(trace.steps[time].planned_at), trace.steps[time])
        chosen.set_title(f"{time}: {trace.steps[time].skill}", fontsize=10, parse_math=False)
        _draw_slots(slots, trace.steps[time])
        for axes, label in ((chosen, "chosen slots"), (slots, "all slots")):
            axes.set(xticks=[], yticks=[], ylabel="" if column else label, frame_on=False)
    _draw_skills(figure.add_subplot(grid[2, :]), trace.steps)
    with warnings.catch_warnings():
        # The font lacks many scripts. The page, which uses the reader's fonts, shows them all.
        warnings.filterwarnings("ignore", "Glyph")
        figure.savefig(path, dpi=100)


def spotlight(image: np.ndarray, step: Step) -> np.ndarray:
    """Fades all that the head did not get."""
    kept = step.masks[step.slots].sum(0).clip(0, 1)[..., None] if len(step.masks) else 1
    return (255 - (255 - image) * (0.35 + 0.65 * kept)).astype(np.uint8)


def _draw_choice(axes: Axes, image: np.ndarray, step: Step) -> None:
    axes.imshow(spotlight(image, step))
    for slot in step.slots:
        if (mask := step.masks[slot]).max() > 0.5:
            axes.contour(mask, [0.5], colors=INK, linewidths=1)


def _draw_slots(axes: Axes, step: Step) -> None:
    canvas = np.full((*step.masks.shape[1:], 3), 0.96)
    for slot, owned in enumerate(owners(step.masks)):
        canvas[owned] = SLOT_COLOURS[slot % len(SLOT_COLOURS)]
        if owned.any():
            row, column = np.argwhere(owned).mean(0)
            weight = "bold" if slot in step.slots else "normal"
            axes.text(column, row, str(slot), size=7, weight=weight, ha="center", va="center")
    axes.imshow(canvas)


def _draw_skills(axes: Axes, steps: list[Step]) -> None:
    names = list(steps[0].skill_probs)
    probabilities = np.array([list(step.skill_probs.values()) for step in steps]).T
    axes.imshow(probabilities, cmap="Blues", vmin=0, vmax=1.3, aspect="auto")
    axes.plot([names.index(step.skill) for step in steps], ".", color=INK, markersize=4)
    axes.set_yticks(range(len(names)), names, parse_math=False)
    axes.set(xlabel="step (shade: the skill's probability; dot: the skill used)", frame_on=False)

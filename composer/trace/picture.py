"""One picture of a trace: what the policy saw, what it chose, and which skill it used."""

import textwrap
import warnings
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from composer.runtime.planner import Step
from composer.trace.slots import NO_SLOT, CameraSlots, by_camera, label
from composer.trace.trace import Trace

COLUMNS = 7
SLOT_COLOURS = colormaps["tab20"]([*range(0, 20, 2), *range(1, 20, 2)])[:, :3]
INK = "#20242c"
WIDTH, TITLE, PANEL, LINE, SKILLS, FOOT = 12, 0.7, 1.55, 0.14, 1.7, 0.55
"""Inches. A layout engine would take longer than the drawing."""
LONGEST_LABEL = 26


def draw_trace(trace: Trace, path: Path) -> None:
    decisions = list(trace.takeovers.values())
    shown = [
        decisions[i]
        for i in np.unique(np.linspace(0, len(decisions) - 1, COLUMNS).round().astype(int))
    ]
    steps = [trace.moments[time].step for time in shown]
    columns = [by_camera(step) for step in steps]
    cameras = list(columns[0])
    most_chosen = max(len(slots.chosen) for column in columns for slots in column.values())
    heights = [PANEL, LINE * (most_chosen + 0.6), PANEL, LINE] * len(cameras) + [SKILLS]
    height = TITLE + sum(heights) + FOOT
    figure = Figure(figsize=(WIDTH, height))
    margin = min(0.4 + 0.075 * max(map(len, trace.agent.skills)), WIDTH / 4)
    figure.subplots_adjust(margin / WIDTH, FOOT / height, 0.99, 1 - TITLE / height, 0.04, 0)
    grid = figure.add_gridspec(len(heights), COLUMNS, height_ratios=heights)
    words = textwrap.shorten(trace.moments[-1].observation["instruction"], 110)
    figure.suptitle(
        f"“{words}”  ·  {trace.outcome}" if words else trace.outcome,
        y=1 - 0.1 / height,
        color=INK,
        fontsize=14,
        parse_math=False,
    )
    for column, (time, step) in enumerate(zip(shown, steps, strict=True)):
        for place, (camera, slots) in enumerate(columns[column].items()):
            chosen, every = (figure.add_subplot(grid[4 * place + row, column]) for row in (0, 2))
            _draw_choice(chosen, trace.scene(step.planned_at, camera), step, slots)
            _draw_slots(every, slots)
            if not place:
                chosen.set_title(f"{time}: {step.skill}", fontsize=10, y=1, parse_math=False)
            for axes, title in ((chosen, "chosen slots"), (every, "all slots")):
                axes.set_axis_off()
                if not column:
                    _name_row(axes, f"{camera}\n" * (len(cameras) > 1) + title)
    _draw_skills(figure.add_subplot(grid[-1, :]), trace.steps)
    with warnings.catch_warnings():
        # The font lacks many scripts. The page, which uses the reader's fonts, shows them all.
        warnings.filterwarnings("ignore", "Glyph")
        figure.savefig(path, dpi=100)


def spotlight(image: np.ndarray, slots: CameraSlots) -> np.ndarray:
    """Fades all that the head did not get."""
    if not slots.numbers:
        return image
    kept = sum(map(slots.mask, slots.chosen), np.zeros(image.shape[:2], np.float32))
    return (255 - (255 - image) * (0.35 + 0.65 * kept.clip(0, 1)[..., None])).astype(np.uint8)


def _draw_choice(axes: Axes, image: np.ndarray, step: Step, slots: CameraSlots) -> None:
    axes.imshow(spotlight(image, slots))
    for slot in slots.chosen:
        if (mask := slots.mask(slot)).max() > 0.5:
            axes.contour(mask, [0.5], colors=INK, linewidths=1)
    listed = "\n".join(_short_label(step, slot) for slot in slots.chosen)
    axes.text(0, -0.02, listed, size=8, va="top", transform=axes.transAxes, parse_math=False)


def _draw_slots(axes: Axes, slots: CameraSlots) -> None:
    owners = slots.owners()
    canvas = np.full((*owners.shape, 3), 0.96)
    for slot in np.unique(owners[owners != NO_SLOT]):
        rows, columns = np.nonzero(owners == slot)
        canvas[rows, columns] = SLOT_COLOURS[slot % len(SLOT_COLOURS)]
        weight = "bold" if slot in slots.chosen else "normal"
        # Names would cover each other here. Those of the chosen slots stand in the row above.
        axes.text(
            columns.mean(), rows.mean(), str(slot), size=7, weight=weight, ha="center", va="center"
        )
    axes.imshow((255 * canvas).astype(np.uint8))


def _short_label(step: Step, slot: int) -> str:
    text = label(step, slot)
    return text if len(text) <= LONGEST_LABEL else f"{text[: LONGEST_LABEL - 2]}…)"


def _name_row(axes: Axes, text: str) -> None:
    axes.text(
        -0.04, 0.5, text, rotation=90, ha="right", va="center", ma="center",
        transform=axes.transAxes, parse_math=False,
    )  # fmt: skip


def _draw_skills(axes: Axes, steps: list[Step]) -> None:
    names = list(steps[0].skill_probs)
    probabilities = np.array([list(step.skill_probs.values()) for step in steps]).T
    axes.imshow(probabilities, cmap="Blues", vmin=0, vmax=1.3, aspect="auto")
    axes.plot([names.index(step.skill) for step in steps], ".", color=INK, markersize=4)
    axes.set_yticks(range(len(names)), names, parse_math=False)
    axes.set(xlabel="step (shade: the skill's probability; dot: the skill used)", frame_on=False)

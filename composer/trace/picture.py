"""One picture of a trace: what the policy saw, what it chose, and which skill it used."""

import textwrap
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from composer.runtime.planner import Step
from composer.system.fonts import font_families
from composer.trace.callouts import Callout, callouts
from composer.trace.slots import NO_SLOT, CameraSlots, by_camera, label
from composer.trace.trace import Trace

COLUMNS, KEY_COLUMNS = 7, 7
SLOT_COLOURS = colormaps["tab20"]([*range(0, 20, 2), *range(1, 20, 2)])[:, :3]
INK, ALERT = "#20242c", "#b34700"
WIDTH, TITLE, PANEL, LINE, ROW, FOOT = 14, 0.8, 1.4, 0.14, 0.21, 0.55
"""The layout, in inches. A layout engine would take longer than the drawing."""
GUTTER = 0.14
"""The room for slots' numbers on each side of an image, as a share of its width."""
LONGEST_LABEL, TITLE_LETTERS = 24, 21
CELLS: dict[str, Any] = {"vmin": 0, "aspect": "auto", "interpolation": "nearest"}
"""How a table of numbers is drawn as shaded cells."""


def draw_trace(trace: Trace, path: Path) -> None:
    spec = trace.agent.policy.spec
    said = {text for m in trace.moments for text in (m.observation["instruction"], m.step.held)}
    words = "".join([*said, *spec.cameras, *spec.skills, *spec.names, *spec.action_names])
    with rc_context({"font.family": font_families(words), "text.parse_math": False}):
        figure = _figure(trace)
        with warnings.catch_warnings():
            # No installed font may have the script. The page uses the reader's fonts instead.
            warnings.filterwarnings("ignore", "Glyph")
            figure.savefig(path, dpi=100)


def _figure(trace: Trace) -> Figure:
    """Rows of images for some decisions, and under them charts over all steps."""
    decisions = list(trace.takeovers.values())
    picked = np.unique(np.linspace(0, len(decisions) - 1, COLUMNS).round().astype(int))
    shown = {time: by_camera(trace.moments[time].step) for time in (decisions[i] for i in picked)}
    cameras, charts = list(shown[0]), _charts(trace)
    chosen = [len(slots.chosen) for column in shown.values() for slots in column.values()]
    heights = [PANEL, LINE * (max(chosen, default=0) + 0.6), PANEL, LINE] * len(cameras)
    key = _key(trace, shown)
    heights += [LINE * 1.3 * -(-len(key) // KEY_COLUMNS)]
    heights += [height for names, _ in charts for height in (LINE, ROW * len(names))]
    height = TITLE + sum(heights) + FOOT
    figure = Figure(figsize=(WIDTH, height))
    longest = max(len(name) for names, _ in charts for name in names)
    margin = min(0.4 + 0.075 * longest, WIDTH / 4)
    figure.subplots_adjust(margin / WIDTH, FOOT / height, 0.99, 1 - TITLE / height, 0.04, 0)
    grid = figure.add_gridspec(len(heights), COLUMNS, height_ratios=heights)
    words = textwrap.shorten(trace.moments[-1].observation["instruction"], 80)
    title = f"“{words}”  ·  {trace.outcome}" if words else trace.outcome
    title += ", with the demonstration's states" * trace.is_recorded
    figure.suptitle(title, y=1 - 0.1 / height, color=INK, fontsize=14)
    for column, (time, slots_by_camera) in enumerate(shown.items()):
        step = trace.moments[time].step
        for place, (camera, slots) in enumerate(slots_by_camera.items()):
            top, bottom = (figure.add_subplot(grid[4 * place + row, column]) for row in (0, 2))
            placed = callouts(owners := slots.owners())
            _draw_choice(top, trace.scene(step.planned_at, camera), step, slots)
            _draw_slots(bottom, owners)
            _draw_callouts(top, [one for one in placed if one.slot in slots.chosen], slots)
            _draw_callouts(bottom, placed, slots)
            if not place:
                top.set_title(
                    textwrap.fill(f"{time}: {step.skill}", TITLE_LETTERS), fontsize=9, y=1
                )
            for axes, name in ((top, "chosen slots"), (bottom, "all slots")):
                axes.set_axis_off()
                if not column:
                    _name_row(axes, f"{camera}\n" * (len(cameras) > 1) + name)
    if key:
        axes = figure.add_subplot(grid[4 * len(cameras), :])
        axes.set_axis_off()
        axes.legend(handles=key, loc="center", ncols=KEY_COLUMNS, fontsize=8, frameon=False)
    for place, (names, draw) in enumerate(charts):
        axes = figure.add_subplot(grid[4 * len(cameras) + 2 * place + 2, :])
        draw(axes, trace.steps)
        axes.set_yticks(range(len(names)), names)
        axes.set(xlim=(-0.5, len(trace.moments) - 0.5), ylim=(len(names) - 0.5, -0.5))
        axes.set_frame_on(False)
        axes.xaxis.set_visible(place == len(charts) - 1)
    notes = "shade: the skill's probability; dot: the skill used"
    if trace.overruled:
        start, words = trace.overruled
        axes.axvline(start - 0.5, color=ALERT, linestyle="--", clip_on=False)
        notes += f"; dashed line: {words}"
    axes.set_xlabel(f"step ({notes})")
    return figure


def _key(trace: Trace, shown: Iterable[int]) -> list[Patch]:
    """The colour of each slot that has a name in the decisions `shown`, with its usual name."""
    labels: dict[int, Counter[str]] = defaultdict(Counter)
    for step in (trace.moments[time].step for time in shown):
        for slot, name in enumerate(step.slot_names):
            if name:
                labels[slot][_short_label(step, slot)] += 1
    return [
        Patch(color=_colour(slot), label=counts.most_common(1)[0][0])
        for slot, counts in sorted(labels.items())
    ]


def _charts(trace: Trace) -> list[tuple[list[str], Callable[[Axes, list[Step]], None]]]:
    """Each chart's row names, and what draws it. Actions are shown where they tell something."""
    steps, skills = trace.steps, (trace.agent.skills, _draw_skills)
    if steps[0].camera_masks and not any(step.limited or step.held for step in steps):
        return [skills]
    return [(trace.action_names, _draw_actions), skills]


def spotlight(image: np.ndarray, slots: CameraSlots) -> np.ndarray:
    """Fades everything in the image but the chosen slots."""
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
    axes.text(0.5, -0.02, listed, size=8, ha="center", va="top", transform=axes.transAxes)


def _draw_slots(axes: Axes, owners: np.ndarray) -> None:
    canvas = np.where((owners == NO_SLOT)[..., None], 0.96, _colour(owners))
    axes.imshow((255 * canvas).astype(np.uint8))


def _draw_callouts(axes: Axes, placed: list[Callout], slots: CameraSlots) -> None:
    """Numbers beside the image, each with a line to its object. Names would not fit there."""
    height, width = slots.masks.shape[1:]
    axes.set(xlim=(-GUTTER * width, (1 + GUTTER) * width), ylim=(height - 0.5, -0.5))
    axes.apply_aspect()
    points_high = 72 * axes.bbox.height / axes.figure.dpi
    for slot, point, place, room in placed:
        xs, ys = (np.array([point, place]) * (width, height) - 0.5).T
        axes.plot(xs, ys, ".-", color=INK, linewidth=0.5, markersize=3, markevery=[0])
        side, weight = "left" if place[0] else "right", "bold" if slot in slots.chosen else "normal"
        size = min(7, room * points_high)
        axes.text(xs[1], ys[1], str(slot), size=size, weight=weight, ha=side, va="center")


def _colour(slots: Any) -> Any:
    return SLOT_COLOURS[slots % len(SLOT_COLOURS)]


def _short_label(step: Step, slot: int) -> str:
    text, end = label(step, slot), f"… #{slot}"
    return text if len(text) <= LONGEST_LABEL else text[: LONGEST_LABEL - len(end)] + end


def _name_row(axes: Axes, text: str) -> None:
    axes.text(
        -0.04,
        0.5,
        text,
        rotation=90,
        ha="right",
        va="center",
        ma="center",
        transform=axes.transAxes,
    )


def _draw_skills(axes: Axes, steps: list[Step]) -> None:
    names = list(steps[0].skill_probs)
    probabilities = np.array([list(step.skill_probs.values()) for step in steps]).T
    axes.imshow(probabilities, cmap="Blues", vmax=1.3, **CELLS)
    axes.plot([names.index(step.skill) for step in steps], ".", color=INK, markersize=4)


def _draw_actions(axes: Axes, steps: list[Step]) -> None:
    """A line for each column, marked where a limit acted and shaded where the robot was held."""
    actions = np.stack([step.action for step in steps])
    spread = np.ptp(actions, axis=0)
    centred = (actions - actions.min(0) - spread / 2) / np.where(spread > 0, spread, 1)
    heights = np.arange(actions.shape[1]) - 0.7 * centred
    axes.plot(heights, color="#0072b2", linewidth=1)
    cuts = [(time, heights[time, c]) for time, step in enumerate(steps) for c in step.limited]
    axes.plot(*np.reshape(cuts, (-1, 2)).T, "x", color=ALERT, markersize=4)
    held = np.array([[bool(step.held) for step in steps]])
    extent = (-0.5, len(steps) - 0.5, actions.shape[1] - 0.5, -0.5)
    axes.imshow(held, cmap=ListedColormap(["#f4f5f8", "#fbd9bd"]), vmax=1, extent=extent, **CELLS)
    notes = ["actions", *["cross: limited"] * bool(cuts)]
    if reasons := "; ".join(dict.fromkeys(step.held for step in steps if step.held)):
        notes.append(f"shade: held still ({textwrap.shorten(reasons, 120)})")
    axes.set_title("  ·  ".join(notes), fontsize=8, loc="left", y=1, pad=2)

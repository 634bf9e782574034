"""`report.html`: one run, or several side by side."""

import io
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from matplotlib.figure import Figure

from composer.policy.config import run_name
from composer.system.errors import InputError
from composer.trace.gallery import Gallery
from composer.trace.html import data_url, write_html
from composer.trace.saved import Entry, SavedTrace, entries_of, outcome_of, task_of
from composer.trace.sequences import Sequences

PANELS_A_ROW = 4


def write_report(runs: Mapping[Path, dict[str, Any]], path: Path) -> None:
    """Writes the report of `runs`, which are results by their folders. It links to their traces."""
    shown = [
        {
            "name": run_name(folder) if len(runs) == 1 else str(folder),
            "link": link_to(folder, path.parent),
            "results": results,
            "curves": {
                name: _curves(history) for name, history in results.get("training", {}).items()
            },
            **_across_episodes(folder, _listed(results)),
        }
        for folder, results in runs.items()
    ]
    write_html("report.html.jinja", path, runs=shown)


def _listed(results: dict[str, Any]) -> list[Entry]:
    """The episodes of the weakest task first, and within a task its failures first."""
    rates = {task: rate["success"] for task, rate in results.get("per_task", {}).items()}
    episodes = [
        entry | {"task": task_of(entry), "outcome": outcome_of(entry) or "recorded"}
        for entry in entries_of(results)
    ]
    return sorted(episodes, key=lambda e: (rates.get(e["task"], 1), e["task"], e["outcome"]))


def _across_episodes(folder: Path, episodes: list[Entry]) -> dict[str, Any]:
    """Reads each trace once. Results whose traces were deleted still get a report."""
    gallery, sequences, unread = Gallery(), Sequences(), []
    for entry in episodes:
        try:
            trace = SavedTrace.read(folder, entry)
        except InputError as error:
            unread.append(str(error))
            continue
        gallery.add(trace)
        sequences.add(trace)
    usual = sequences.usual()
    return {"episodes": episodes, "gallery": gallery, "sequences": usual, "unread": unread}


def link_to(folder: Path, start: Path) -> str:
    """A relative link, except between two drives on Windows, which have none."""
    try:
        return quote(Path(os.path.relpath(folder, start)).as_posix())
    except ValueError:
        return folder.absolute().as_uri()


def _curves(history: list[dict[str, float]]) -> str:
    """A stage's training curves as a data URL, with one panel for each loss."""
    names = [name for name in history[0] if name not in ("step", "total")]
    rows = -(-len(names) // PANELS_A_ROW)
    figure = Figure(figsize=(8, 1.6 * rows))
    # A layout engine would take three times as long as the drawing.
    figure.subplots_adjust(0.07, 0.16 / rows, 0.99, 1 - 0.16 / rows, wspace=0.4, hspace=0.55)
    for number, name in enumerate(names, start=1):
        axes, logged = (
            figure.add_subplot(rows, PANELS_A_ROW, number),
            [e for e in history if name in e],
        )
        axes.plot(
            [entry["step"] for entry in logged], [entry[name] for entry in logged], "#0072b2", lw=1
        )
        axes.set_title(name, fontsize=10, y=1)
        axes.tick_params(labelsize=8)
        axes.locator_params(nbins=3)
        axes.spines[["top", "right"]].set_visible(False)
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=130)
    return data_url("png", png.getvalue())

"""`report.html`: a run's success, curves and traces on one page."""

import base64
import io
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader
from matplotlib.figure import Figure

PAGES = Environment(loader=PackageLoader("composer.trace", "."), autoescape=True)
PAGES.filters["percent"] = "{:.1%}".format


def write_report(results: dict[str, Any], path: Path) -> None:
    episodes = results["per_episode"] or results.get("recorded_episodes", [])
    page = PAGES.get_template("report.html.jinja").render(
        results=results,
        episodes=sorted(episodes, key=lambda episode: episode.get("success", False)),
        curves={name: _curves(history) for name, history in results.get("training", {}).items()},
    )
    path.write_text(page, encoding="utf-8")


def _curves(history: list[dict[str, float]]) -> str:
    """A base64 PNG with one panel for each loss."""
    names = [name for name in history[0] if name not in ("step", "total")]
    figure = Figure(figsize=(12, 2.3), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
        logged = [entry for entry in history if name in entry]
        axes.plot([entry["step"] for entry in logged], [entry[name] for entry in logged], lw=1.2)
        axes.set_title(name, fontsize=10)
        axes.tick_params(labelsize=8)
        axes.spines[["top", "right"]].set_visible(False)
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=100)
    return base64.b64encode(png.getvalue()).decode()

"""The Markdown table in which `composer.ablate` sets evaluations side by side."""

import re
from statistics import mean
from typing import Any

from composer.evaluation.statistics import success_rate

Results = dict[str, Any]

LEGEND = (
    "Success is in %, with its 95% interval, the episodes, and then each seed's own. Latency is "
    "that of a decision. Jitter is the actions' mean second difference, in half ranges."
)


def comparison(arms: dict[str, dict[str, list[Results]]]) -> str:
    """Markdown: a row for each test of each arm, with seeds pooled."""
    cells = [
        {"Arm": arm or "unchanged", "Test": test, **_figures(seeds)}
        for arm, tests in arms.items()
        for test, seeds in tests.items()
    ]
    columns = dict.fromkeys(name for row in cells for name in row)
    names = [name for name in columns if any(row.get(name) for row in cells)]
    rows = [names, *([row.get(name, "") for name in names] for row in cells)]
    rows = [list(map(_escaped, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    lines = ["| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows]
    return "\n".join([*lines, "", LEGEND, ""])


def _escaped(text: str) -> str:
    """A cell that Markdown shows as it is written, on one line."""
    return re.sub(r"[\\|*`<]|\](?=\()|(?<!\w)_", r"\\\g<0>", " ".join(text.split()))


def _figures(seeds: list[Results]) -> dict[str, str]:
    def average(section: str, name: str) -> float:
        return mean(results[section][name] for results in seeds)

    return {
        "Success": _success(seeds),
        "Latency": f"{average('costs', 'latency_ms'):.1f} ms",
        "Parameters": f"{average('costs', 'parameters') / 1e6:.2f}M",
        "In the head": f"{average('costs', 'head_parameters') / 1e6:.2f}M",
        "Jitter": f"{average('costs', 'jitter'):.4f}",
        **{name: f"{average('measures', name):.3f}" for name in seeds[0]["measures"]},
    }


def _success(seeds: list[Results]) -> str:
    rate = success_rate([episode for results in seeds for episode in results["per_episode"]])
    low, high = rate["interval"]
    pooled = f"{100 * rate['success']:.1f} ({100 * low:.1f}-{100 * high:.1f}), {rate['episodes']}"
    each = " ".join(f"{100 * results['success']:.1f}" for results in seeds)
    return f"{pooled}; {each}" if len(seeds) > 1 else pooled

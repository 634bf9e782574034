"""Sets evaluations side by side."""

from typing import Any

from composer.evaluation.statistics import success_rate

Results = dict[str, Any]


def comparison(arms: dict[str, dict[str, list[Results]]]) -> str:
    """Markdown: a row for each arm, a column for each test, and seeds pooled in a cell."""
    tests = next(iter(arms.values()))
    rows = [["Arm", *(test.replace("evaluation.", "") for test in tests)]]
    rows += [[arm or "unchanged", *map(_cell, results.values())] for arm, results in arms.items()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    lines = ["| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows]
    return "\n".join(
        [*lines, "", "Success in %, (95% interval), episodes; then each seed's success.", ""]
    )


def _cell(seeds: list[Results]) -> str:
    rate = success_rate([episode for results in seeds for episode in results["per_episode"]])
    low, high = rate["interval"]
    pooled = f"{100 * rate['success']:.1f} ({100 * low:.1f}-{100 * high:.1f}), {rate['episodes']}"
    each = " ".join(f"{100 * results['success']:.1f}" for results in seeds)
    return f"{pooled}; {each}" if len(seeds) > 1 else pooled

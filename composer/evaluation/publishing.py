"""Hands an evaluation's results over: as `results.json`, as a report and in words."""

import json
from pathlib import Path
from typing import Any

from composer.atomic import write_whole
from composer.console import console
from composer.evaluation.paths import PATHS
from composer.trace.report import write_report


def publish(results: dict[str, Any], out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    write_report({out: results}, out / "report.html")
    # Last, since a run counts as finished once this file is there.
    write_whole(out / "results.json", json.dumps(results, indent=2))

    console.print(f"\nData: {results['data']}")
    if results["success"] is None:
        console.print(results["note"])
    else:
        for name, rate in [*results["per_task"].items(), ("Success", results)]:
            low, high = rate["interval"]
            console.print(
                f"  {name:<24}{rate['success']:>7.1%} of {rate['episodes']:<4} "
                f"(95% interval {low:.1%} to {high:.1%})"
            )
        if "rates" in results:
            rates = ", ".join(f"{rate:.1%}" for rate in results["rates"])
            console.print(f"  Chains with 1 to 5 tasks done: {rates}")
            console.print(f"  Sentences: {results['sentences']}")
        for name, value in results["measures"].items():
            console.print(f"  Mean {name}: {value:.3f}")
    for warning in results.get("warnings", []):
        console.print(f"Warning: {warning}")
    console.print(f"\nReport   {out / 'report.html'}\nResults  {out / 'results.json'}")
    if "paths" in results:
        console.print(f"Paths    {out / PATHS}")
    if (out / "traces").exists():
        console.print(f"Traces   {out / 'traces'}")

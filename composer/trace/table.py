"""Saved traces as one table, with a row for each step."""

import os
from typing import Any

import pandas as pd

from composer.system.folders import user_path
from composer.trace.saved import SavedTrace, find_traces, outcome_of, slot_name

VECTORS = {"state": "state_names", "action": "action_names", "demonstrated_action": "action_names"}
"""The keys that spread over several columns, and the keys that name those columns."""


def load_traces(path: str | os.PathLike[str]) -> pd.DataFrame:
    """Every step of a run, an evaluation, a folder of a robot's traces, or one `.jsonl` file.

    docs/reports.md lists the columns.
    """
    folder, entries = find_traces(user_path(os.fspath(path)))
    tables = [pd.DataFrame(_rows(SavedTrace.read(folder, entry))) for entry in entries]
    return pd.concat(tables, ignore_index=True)


def _rows(trace: SavedTrace) -> list[dict[str, Any]]:
    first, entry = trace.lines[0], trace.entry
    decisions = {line["step"] for line in trace.decisions}
    columns = {
        key: [f"{key}.{name}" for name in _distinct(first.get(names), len(first[key]))]
        for key, names in VECTORS.items()
        if key in first
    }
    outcome = outcome_of(entry) or ("recorded" if "demonstrated_action" in first else "unknown")
    rows = []
    for line, task in zip(trace.lines, trace.tasks, strict=True):
        row = {
            "episode": entry["episode"],
            "step": line["step"],
            "task": task,
            "outcome": outcome,
            "cause": entry.get("cause", ""),
            "instruction": line["instruction"],
            "planned_at": line["planned_at"],
            "is_decision": line["step"] in decisions,
            "skill": line["skill"],
            "skill_prob": line.get("skill_probs", {}).get(line["skill"]),
            "slots": tuple(line["slots"]),
            "chosen": tuple(slot_name(line, slot) or f"slot #{slot}" for slot in line["slots"]),
            "limited": bool(line.get("limited")),
            "held": line.get("held", ""),
        }
        row |= {key: line[key] for key in ("reward", "value") if key in line}
        for key, names in columns.items():
            row |= zip(names, line[key], strict=True)
        rows.append(row)
    return rows


def _distinct(names: list[str] | None, count: int) -> list[str]:
    """Numbers stand in for missing names, and tell apart columns that have the same name."""
    if not names:
        return [str(column) for column in range(count)]
    return [name + f".{n}" * (names.count(name) > 1) for n, name in enumerate(names)]

"""What `composer.check` says of a dataset: its contents and its faults."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from composer.data.dataset import LEAST_RANGE, Dataset, Frame
from composer.data.findings import findings
from composer.data.screening import screen

TASKS_SHOWN, FAULTS_SHOWN = 12, 200


def survey(dataset: Dataset) -> dict[str, Any]:
    example = dataset.example()
    faults, parts = screen(dataset, [*example["images"]], _bounds, "Checking")
    found, extremes = list(findings(dataset.spans, faults)), [e for part in parts for e in part]
    state = example["state"].size
    lengths = [len(span.ids) for span in dataset.spans]
    tasks = Counter(t for span in dataset.spans for t in {p.instruction: 0 for p in span.pieces()})
    return {
        "data": f"{dataset.description}, from {dataset.root}",
        "episodes": len(dataset),
        "frames": sum(map(len, dataset.stretches())),
        "lengths": {"least": min(lengths), "median": int(np.median(lengths)), "most": max(lengths)},
        "tasks": dict(tasks.most_common()),
        "cameras": {camera: list(image.shape[:2]) for camera, image in example["images"].items()},
        "state_fields": dataset.state_fields,
        "state": _columns([row[:state] for row in extremes]),
        "action": _columns([row[state:] for row in extremes]),
        "notes": list(dataset.notes),
        "faults": [
            {
                "file": finding.fault.file,
                "episode": finding.span.number,
                "frame": finding.frames[0],
                "last_frame": finding.frames[-1],
                "problem": finding.fault.problem,
                "harmful": finding.fault.harmful,
                "message": str(finding),
            }
            for finding in found
        ],
        "faulty_episodes": sorted({f.span.number for f in found if f.fault.harmful}),
    }


def _bounds(frames: Iterator[tuple[int, Frame]]) -> list[np.ndarray]:
    """The least and the most of state and action side by side, if there is a frame."""
    bounds: list[np.ndarray] = []
    for _, frame in frames:
        row = np.concatenate([frame["state"], frame["action"]], dtype=np.float64)
        low, high = bounds or (row, row)
        bounds = [np.minimum(low, row), np.maximum(high, row)]
    return bounds


def _columns(rows: list[np.ndarray]) -> dict[str, Any]:
    low, high = (np.min(rows, 0), np.max(rows, 0)) if rows else np.zeros((2, 0))
    constant = np.flatnonzero(high - low < LEAST_RANGE).tolist()
    return {"least": low.tolist(), "most": high.tolist(), "constant": constant}


def in_words(found: dict[str, Any]) -> str:
    lengths, tasks = found["lengths"], list(found["tasks"].items())
    lines = [
        f"Data      {found['data']}",
        f"Episodes  {found['episodes']}, of {lengths['least']} to {lengths['most']} frames "
        f"(median {lengths['median']}); {found['frames']} frames in all",
        "Cameras   " + ", ".join(f"{c} {w} x {h}" for c, (h, w) in found["cameras"].items()),
        f"Tasks     {len(tasks)}, each with its episodes",
        *(f"  {count:>6}  {text or '(no instruction)'}" for text, count in tasks[:TASKS_SHOWN]),
        *["          and more, which --json lists"] * (len(tasks) > TASKS_SHOWN),
    ]
    for name, fields in (("state", ", ".join(found["state_fields"])), ("action", "")):
        ranges = found[name]
        lines.append(
            f"{name.title():<10}{len(ranges['least'])} columns{fields and f', from {fields}'}"
        )
        for column, (low, high) in enumerate(zip(ranges["least"], ranges["most"], strict=True)):
            remark = "  constant, which does no harm" * (column in ranges["constant"])
            lines.append(f"  {column:>6}  {low:>10.4g} to {high:<10.4g}{remark}".rstrip())
    lines += [f"Sheet     {found['contact_sheet']}", *(f"Note      {n}" for n in found["notes"])]
    for fault in found["faults"][:FAULTS_SHOWN]:
        lines.append(f"{'Fault' if fault['harmful'] else 'Warning':<10}{fault['message']}")
    if (more := len(found["faults"]) - FAULTS_SHOWN) > 0:
        lines.append(f"There are {more} more, which --json lists.")
    return "\n".join(lines + ["Nothing keeps it from training."] * (not found["faulty_episodes"]))

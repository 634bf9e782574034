"""What `composer.check` says of a dataset: its contents and its faults."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from composer.data.angles import wrap_periods
from composer.data.camera_motion import moving_cameras
from composer.data.columns import is_constant, sampled_vectors
from composer.data.dataset import KINDS, Dataset, Frame
from composer.data.findings import findings
from composer.data.screening import screen

TASKS_SHOWN, FAULTS_SHOWN = 12, 200


def survey(dataset: Dataset, cameras: list[str]) -> dict[str, Any]:
    example, vectors = dataset.example(), sampled_vectors(dataset)
    faults, parts = screen(dataset, cameras, _bounds, "Checking")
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
        "fps": dataset.fps,
        "cameras": {camera: list(example["images"][camera].shape[:2]) for camera in cameras},
        "moving_cameras": sorted(moving_cameras(dataset).intersection(cameras)),
        **{
            f"{kind}_{fact}": list(getattr(dataset, f"{kind}_{fact}"))
            for kind in KINDS
            for fact in ("fields", "names")
        },
        **{f"{kind}_angles": [*wrap_periods(v)] if v else [] for kind, v in vectors.items()},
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
    constant = np.flatnonzero(is_constant(low, high)).tolist()
    return {"least": low.tolist(), "most": high.tolist(), "constant": constant}


def in_words(found: dict[str, Any]) -> str:
    lengths, tasks = found["lengths"], list(found["tasks"].items())
    cameras = [
        f"{camera} {width} x {height} ({'moves' if camera in found['moving_cameras'] else 'fixed'})"
        for camera, (height, width) in found["cameras"].items()
    ]
    lines = [
        f"Data      {found['data']}",
        f"Episodes  {found['episodes']}, of {lengths['least']} to {lengths['most']} frames "
        f"(median {lengths['median']}); {found['frames']} frames in all",
        "Rate      " + (f"{found['fps']:g} frames a second" if found["fps"] else "not stated"),
        "Cameras   " + (", ".join(cameras) or "none, so a policy acts on the state alone"),
        f"Tasks     {len(tasks)}, each with its episodes",
        *(f"  {count:>6}  {text or '(no instruction)'}" for text, count in tasks[:TASKS_SHOWN]),
        *["          and more, which --json lists"] * (len(tasks) > TASKS_SHOWN),
    ]
    lines += [line for kind in KINDS for line in _column_lines(found, kind)]
    lines += [f"Sheet     {found['contact_sheet']}", *(f"Note      {n}" for n in found["notes"])]
    for fault in found["faults"][:FAULTS_SHOWN]:
        lines.append(f"{'Fault' if fault['harmful'] else 'Warning':<10}{fault['message']}")
    if (more := len(found["faults"]) - FAULTS_SHOWN) > 0:
        lines.append(f"There are {more} more, which --json lists.")
    return "\n".join(lines + ["Nothing keeps it from training."] * (not found["faulty_episodes"]))


def _column_lines(found: dict[str, Any], kind: str) -> Iterator[str]:
    ranges, fields = found[kind], ", ".join(found[f"{kind}_fields"])
    names = found[f"{kind}_names"] or [""] * len(ranges["least"])
    yield f"{kind.title():<10}{len(ranges['least'])} columns{fields and f', from {fields}'}"
    for column, (low, high) in enumerate(zip(ranges["least"], ranges["most"], strict=True)):
        remark = "  constant, which does no harm" * (column in ranges["constant"])
        remark += "  an angle that wraps" * (column in found[f"{kind}_angles"])
        name = names[column].ljust(max(map(len, names)))
        yield f"  {column:>6}  {name}{low:>11.4g} to {high:<10.4g}{remark}".rstrip()

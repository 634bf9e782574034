"""One self-contained HTML page for a trace, or for an original beside its intervention."""

import io
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from composer.trace.callouts import callouts
from composer.trace.html import data_url, render
from composer.trace.recorded import CAVEAT, errors_in_words, predictions
from composer.trace.slots import by_camera, label
from composer.trace.timeline import timeline
from composer.trace.trace import DEFAULT_FPS, Trace
from skills.heads.joining import JoiningHead

LARGEST_IMAGE = (224, 224)
MOST_PICTURED = 600
"""A longer episode shows the images of evenly spaced steps, so that a browser can open it."""


def write_page(traces: Mapping[str, Trace], path: Path, compact: bool = False) -> None:
    path.write_text(page_html(traces, compact), encoding="utf-8")


def page_html(traces: Mapping[str, Trace], compact: bool = False) -> str:
    """The page for `traces`, which are given by their titles and come from one policy.

    A compact page has only the images that decisions saw, and those that they forecast.
    """
    images: dict[str, int] = {}

    def number(image: np.ndarray) -> int:
        """The image's place in the page's list. Frames that two traces share are stored once."""
        picture, jpeg = Image.fromarray(image), io.BytesIO()
        picture.thumbnail(LARGEST_IMAGE)
        picture.save(jpeg, "jpeg", quality=85, subsampling=0)
        return images.setdefault(data_url("jpeg", jpeg.getvalue()), len(images))

    versions = [_version(title, trace, number, compact) for title, trace in traces.items()]
    first = next(iter(traces.values()))
    agent = first.agent
    policy, spec = agent.policy, agent.policy.spec
    data = {
        "versions": versions,
        "images": list(images),
        "skills": spec.skills,
        "slotCameras": [
            {"name": camera, "size": spec.cameras[camera]} for camera in policy.vision.slot_cameras
        ],
        "steady": getattr(policy.model.world, "steady", False),
        "denseCameras": policy.vision.dense.cameras,
        "foresight": policy.model.router.foresight,
        "endings": policy.model.router.endings,
        "usesSkill": policy.model.head.conditioning != "none",
        "usesNoise": policy.model.head.is_random and policy.model.execution.noise > 0,
        "magnify": policy.model.execution.magnify,
        "history": policy.model.execution.history,
        "actionRepeat": first.action_repeat,
        "fps": first.fps,
        "playbackRate": first.fps or DEFAULT_FPS,
        "stateNames": first.state_names,
        "actionNames": first.action_names,
        "actionSpans": first.action_spans.tolist(),
        "joins": policy.model.execution.join and isinstance(policy.head, JoiningHead),
        "candidates": agent.candidates,
    }
    title = versions[0]["steps"][0]["instruction"] or "Trace"
    return render(
        "page.html.jinja",
        data=data,
        title=title,
        run=policy.run_name,
        caveat=CAVEAT if first.is_recorded else "",
        timelines=[timeline(*titled) for titled in traces.items()],
    )


def _version(
    title: str, trace: Trace, number: Callable[[np.ndarray], int], compact: bool
) -> dict[str, Any]:
    """One trace as the page's script takes it. Frames and decisions are keyed by their steps."""
    stride = math.ceil(len(trace.moments) / MOST_PICTURED)
    takeovers = list(trace.takeovers.items())[::stride]
    decisions = {time: _decision(trace, time, takeover) for time, takeover in takeovers}
    forecast = {time + decision.get("ahead", 0) for time, decision in decisions.items()}
    between = range(0, len(trace.moments), stride) if trace.every_frame and not compact else ()
    pictured = sorted({*between, *decisions, *forecast})
    images = {time: trace.moments[time].observation["images"] for time in pictured}
    lines = [
        line | {"slot_labels": [label(step, slot) for slot in range(len(step.slot_names))]}
        for line, step in zip(trace.lines(), trace.steps, strict=True)
    ]
    return {
        "title": title,
        "outcome": trace.outcome,
        "overruled": trace.overruled,
        "errors": errors_in_words(trace),
        "predictions": {
            time: _rounded({"chunk": own.chunk.tolist(), "still": own.hold_still[0].tolist()})
            for time, own in predictions(trace).items()
            if time in decisions
        },
        "steps": _rounded(lines),
        "frames": {
            time: {camera: number(image) for camera, image in seen.items()}
            for time, seen in images.items()
        },
        "decisions": decisions,
    }


def _decision(trace: Trace, time: int, takeover: int) -> dict[str, Any]:
    """Each camera's slots as runs of pixels, and their forecast shifts under what was then done."""
    policy, repeat, moment = trace.agent.policy, trace.action_repeat, trace.moments[takeover]
    if not trace.agent.slot_count:
        return {}
    owners = [slots.owners() for slots in by_camera(moment.step).values()]
    decision: dict[str, Any] = {
        "takeover": takeover,
        "runs": [_runs(own) for own in owners],
        "callouts": _rounded([callouts(own) for own in owners]),
    }
    following = trace.moments[time:-repeat:repeat][: policy.model.world.forecast_steps]
    while following and not trace.is_rendered(time + len(following) * repeat):
        following.pop()  # A forecast is shown beside the image of the step that it is for.
        decision["unseen"] = not following
    if following:
        actions = np.stack([m.observation.get("action", m.step.action) for m in following])
        path = trace.forecast(takeover, actions)
        decision["ahead"] = len(following) * repeat
        decision["shifts"] = (path[-1] - path[0]).round(1).tolist()
    return decision


def _runs(owners: np.ndarray) -> list[list[int]]:
    """A run-length encoding, row after row: pairs of a slot and a number of pixels."""
    flat = owners.ravel()
    starts = np.flatnonzero(np.diff(flat, prepend=flat[0] - 1))
    return np.column_stack([flat[starts], np.diff(starts, append=flat.size)]).tolist()


def _rounded(value: Any) -> Any:
    """To four significant digits, whatever the units."""
    if isinstance(value, dict):
        return {key: _rounded(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_rounded(item) for item in value]
    return float(f"{value:.4g}") if isinstance(value, float) else value

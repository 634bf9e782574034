"""One self-contained HTML page for a trace, or for an original beside its intervention."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from composer.trace.html import data_url, write_html
from composer.trace.slots import by_camera
from composer.trace.trace import Trace
from skills.heads.joining import JoiningHead

LARGEST_IMAGE = (224, 224)


def write_page(traces: Mapping[str, Trace], path: Path) -> None:
    """The traces, by their titles, must come from one policy."""
    images: dict[str, int] = {}

    def number(image: np.ndarray) -> int:
        """Frames that two traces share are stored once."""
        picture, jpeg = Image.fromarray(image), io.BytesIO()
        picture.thumbnail(LARGEST_IMAGE)
        picture.save(jpeg, "jpeg", quality=85, subsampling=0)
        return images.setdefault(data_url("jpeg", jpeg.getvalue()), len(images))

    versions = [
        {
            "title": title,
            "outcome": trace.outcome,
            "steps": _rounded(trace.lines()),
            "frames": [
                {camera: number(image) for camera, image in moment.observation["images"].items()}
                for moment in trace.moments
            ],
            "decisions": {time: _decision(trace, time, at) for time, at in trace.takeovers.items()},
        }
        for title, trace in traces.items()
    ]
    agent = next(iter(traces.values())).agent
    policy, spec = agent.policy, agent.policy.spec
    data = {
        "versions": versions,
        "images": list(images),
        "skills": spec.skills,
        "slotCameras": [
            {"name": camera, "size": spec.cameras[camera]} for camera in policy.vision.slot_cameras
        ],
        "steady": getattr(policy.model.world, "steady", False),
        "wholeViews": policy.vision.dense.cameras,
        "foresight": policy.model.router.foresight,
        "usesSkill": policy.model.head.conditioning != "none",
        "usesNoise": policy.model.head.is_random and policy.model.execution.noise > 0,
        "magnify": policy.model.execution.magnify,
        "history": policy.model.execution.history,
        "hold": next(iter(traces.values())).action_repeat,
        "joins": policy.model.execution.join and isinstance(policy.head, JoiningHead),
        "candidates": agent.candidates,
    }
    title = versions[0]["steps"][0]["instruction"] or "Trace"
    write_html("page.html.jinja", path, data=data, title=title)


def _decision(trace: Trace, time: int, takeover: int) -> dict[str, Any]:
    """Each camera's slots as runs of pixels, and their forecast shifts under what was then done."""
    _, step, _, memory, _ = trace.moments[takeover]
    if not trace.agent.slot_count:
        return {}
    decision: dict[str, Any] = {"runs": [_runs(s.owners()) for s in by_camera(step).values()]}
    following = trace.moments[time : -trace.action_repeat : trace.action_repeat][
        : trace.agent.policy.model.world.forecast_steps
    ]
    if following:
        path = memory.forecast(
            np.stack([m.observation.get("action", m.step.action) for m in following])
        )
        decision |= {
            "ahead": len(following) * trace.action_repeat,
            "shifts": (path[-1] - path[0]).round(1).tolist(),
        }
    return decision


def _runs(owners: np.ndarray) -> list[list[int]]:
    """Pairs of a slot and a number of pixels, row after row."""
    flat = owners.ravel()
    starts = np.flatnonzero(np.diff(flat, prepend=flat[0] - 1))
    return np.column_stack([flat[starts], np.diff(starts, append=flat.size)]).tolist()


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _rounded(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_rounded(item) for item in value]
    return round(value, 3) if isinstance(value, float) else value

"""One self-contained HTML page for a trace, or for an original beside its intervention."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from composer.trace.html import data_url, write_html
from composer.trace.trace import Trace
from perception.metrics import owners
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
        "sceneCamera": spec.scene_camera,
        "size": spec.cameras[spec.scene_camera],
        "wholeViews": policy.whole_views,
        "foresight": policy.model.router.foresight,
        "usesSkill": policy.model.head.conditioning != "none",
        "usesNoise": policy.model.head.is_random and policy.model.execution.noise > 0,
        "magnify": policy.model.execution.magnify,
        "history": policy.model.execution.history,
        "hold": next(iter(traces.values())).hold,
        "joins": policy.model.execution.join and isinstance(policy.head, JoiningHead),
        "candidates": agent.candidates,
    }
    title = versions[0]["steps"][0]["instruction"] or "Trace"
    write_html("page.html.jinja", path, data=data, title=title)


def _decision(trace: Trace, time: int, takeover: int) -> dict[str, Any]:
    """The slots as runs of pixels, and their forecast shifts under what was then done."""
    _, step, _, memory, _ = trace.moments[takeover]
    if not len(step.masks):
        return {}
    owned = owners(step.masks)
    labels = np.where(owned.any(0), owned.argmax(0), -1).ravel()
    starts = np.flatnonzero(np.diff(labels, prepend=-2))
    decision = {
        "runs": np.column_stack([labels[starts], np.diff(starts, append=labels.size)]).tolist()
    }
    following = trace.moments[time : -trace.hold : trace.hold][
        : trace.agent.policy.model.world.forecast_steps
    ]
    if following:
        path = memory.forecast(
            np.stack([m.observation.get("action", m.step.action) for m in following])
        )
        decision |= {
            "ahead": len(following) * trace.hold,
            "shifts": (path[-1] - path[0]).round(1).tolist(),
        }
    return decision


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _rounded(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_rounded(item) for item in value]
    return round(value, 3) if isinstance(value, float) else value

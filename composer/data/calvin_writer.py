"""Writes demonstrations in CALVIN's layout."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from composer.data.calvin import ACTION_UNITS, ANNOTATIONS, CAMERA_KEYS, ORIGIN, STREAMS, frame_path
from composer.data.dataset import Frame, Span
from composer.system.arrays import write_arrays


def write_frame(
    split: Path,
    frame_id: int,
    frame: Frame,
    action_repeat: int = 1,
    *,
    deflate: bool = True,
    **more: np.ndarray,
) -> None:
    state, action = frame["state"], frame["action"]
    arrays = {CAMERA_KEYS[camera]: image for camera, image in frame["images"].items()} | {
        "robot_obs": state,
        "rel_actions": action,
        "actions": np.append(state[:6] + action_repeat * action[:6] * ACTION_UNITS, action[6]),
        **more,
    }
    write_arrays(frame_path(split, frame_id), deflate, **arrays)


def write_index(
    split: Path, spans: Sequence[Span], tasks: Sequence[str], origin: dict[str, Any]
) -> None:
    """Each episode is one stream, and one annotated window over all of it."""
    bounds = [(span.ids[0], span.ids[-1]) for span in spans]
    np.save(split / STREAMS, bounds)
    np.save(split / "ep_lens.npy", [len(span.ids) for span in spans])
    annotations = {
        "language": {"ann": [span.instruction for span in spans], "task": list(tasks)},
        "info": {"episodes": [], "indx": bounds},
    }
    (split / ANNOTATIONS).parent.mkdir()
    np.save(split / ANNOTATIONS, np.array(annotations))
    (split / ORIGIN).write_text(json.dumps(origin))

"""Checks that the simulator draws a dataset's scene as it was recorded. If not, scores fall."""

from contextlib import closing
from pathlib import Path

import numpy as np

from composer.data.calvin import CalvinDataset
from composer.envs.calvin.simulator import Simulator
from composer.system.processes import in_processes

MOST_ERROR = 5.0
"""The largest mean difference of pixels, out of 255. A real frame is redrawn to within 1.3."""


def rendering_warnings(data_root: str | None) -> list[str]:
    """A dataset's validation split is in scene D, as the chains are."""
    if data_root is None or not CalvinDataset.recognises(split := Path(data_root, "validation")):
        return []
    dataset = CalvinDataset(split)
    files = [dataset.file_of(span.ids.start) for span in dataset.spans[:1]]
    return [
        f"The simulator draws the state in {file} with a mean error of {error:.0f} of 255, so the "
        "policy sees another scene than it was trained on. Check calvin_env's version and assets."
        for error, file in zip(in_processes(_error, files, "Comparing"), files, strict=True)
        if error > MOST_ERROR
    ]


def _error(file: str) -> float:
    with np.load(file) as frame, closing(Simulator()) as simulator:
        if "scene_obs" not in frame:
            return 0.0
        simulator.reset(frame["robot_obs"], frame["scene_obs"])
        return float(np.abs(simulator.image("static") - frame["rgb_static"].astype(int)).mean())

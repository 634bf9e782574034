"""Writes demonstrations in robomimic's layout."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from composer.data.dataset import Frame

Demonstration = tuple[str, Sequence[Frame]]
"""An instruction, and the frames that carry it out."""


def write_demonstrations(
    path: Path, origin: Mapping[str, Any], demonstrations: Iterable[Demonstration]
) -> None:
    """`origin` becomes the dataset's own, and so says which environment it came from."""
    import h5py

    with h5py.File(path, "w") as file:
        file.create_group("data").attrs.update(origin)
        for index, (instruction, frames) in enumerate(demonstrations):
            demo = file.create_group(f"data/demo_{index}")
            demo.attrs.update(num_samples=len(frames), ep_meta=json.dumps({"lang": instruction}))
            demo["actions"] = [frame["action"] for frame in frames]
            demo["obs/state"] = [frame["state"] for frame in frames]
            for camera in frames[0]["images"]:
                images = np.stack([frame["images"][camera] for frame in frames])
                chunk = (1, *images.shape[1:])
                demo.create_dataset(
                    f"obs/{camera}_image", data=images, chunks=chunk, compression="lzf"
                )

"""Tells from a camera's images whether it stands still or moves with the robot."""

from contextlib import suppress

import numpy as np

from composer.data.dataset import Dataset, Episode
from composer.data.images import resized

EPISODES, MOMENTS = 5, 5
"""How many episodes are looked at, and how many frames of each."""
SIDE, BORDER = 48, 6
"""Images are shrunk to this many pixels, which removes noise. Only a border of so many is judged,
since the robot and the objects move in the middle of a fixed camera's view."""
CHANGE = 6
"""A pixel has changed if a channel differs by this much, after a change of exposure is removed."""
MOST_CHANGED = 0.36
"""The share of its border that may change for a fixed camera. On real and simulated robots, fixed
cameras gave up to 0.24, and wrist cameras 0.48 or more."""
MOST_IN_A_CROWD = 0.7
"""Where much moves before every camera, the limit is twice the calmest one's share, up to this."""


def moving_cameras(dataset: Dataset) -> set[str]:
    """The cameras whose background changes during a typical episode."""
    shares: dict[str, list[float]] = {}
    for episode in dataset.sample(EPISODES):
        with suppress(TypeError, ValueError):  # A fault is named when the frames are checked.
            for camera, images in _thumbnails(episode).items():
                shares.setdefault(camera, []).append(_changed_share(images))
    typical = {camera: float(np.median(values)) for camera, values in shares.items()}
    calmest = min(typical.values()) if len(typical) > 1 else 0
    limit = np.clip(2 * calmest, MOST_CHANGED, MOST_IN_A_CROWD)
    return {camera for camera, share in typical.items() if share > limit}


def _thumbnails(episode: Episode) -> dict[str, np.ndarray]:
    # The very first frame is left out, since a camera may still be waking up.
    steps = np.linspace(0, len(episode) - 1, MOMENTS + 1)[1:].round().astype(int).tolist()
    seen = [episode[step]["images"] for step in steps]
    return {
        camera: np.array([resized(images[camera], (SIDE, SIDE)) for images in seen], np.float32)
        for camera in seen[0]
    }


def _changed_share(images: np.ndarray) -> float:
    changes = images - np.median(images, axis=0)
    changes -= np.median(changes, axis=(1, 2), keepdims=True)
    changed = np.abs(changes).max(axis=(0, 3)) > CHANGE
    middle = changed[BORDER:-BORDER, BORDER:-BORDER]
    return float((changed.sum() - middle.sum()) / (changed.size - middle.size))

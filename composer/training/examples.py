"""Gives a slot extractor frames of the training data, and caches what it computes from them."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save

from composer.data.cache import FrameCache
from composer.data.cache_upkeep import mark_used, remove_dead
from composer.system.atomic import in_turn, replacing
from composer.system.console import console
from composer.system.folders import cache_folder
from composer.training.frozen import in_threads
from perception.pixels import Images


@dataclass
class CachedExamples:
    """Implements `perception.extractors.base.Examples`."""

    frames: FrameCache
    rows: np.ndarray
    """The rows of `frames` that may be shown."""
    device: torch.device
    bf16: bool
    map = staticmethod(in_threads)

    def spread(self, camera: int, count: int) -> tuple[Images, list[str]]:
        frames = self.frames
        # A mixed-in dataset gets the share of the frames that it has of the batches.
        weights = np.array([span.weight for span in frames.episodes])
        order = frames.first_rows.argsort()
        owners = order[frames.first_rows[order].searchsorted(self.rows, side="right") - 1]
        places = (weights[owners] / weights.max()).cumsum()
        marks = np.linspace(0, places[-1] - places[0], count)
        rows = self.rows[np.unique((places - places[0]).searchsorted(marks, side="right") - 1)]
        steps = rows[:, None] - frames.first_rows
        episodes = ((steps >= 0) & (steps < frames.lengths)).argmax(1)
        images = torch.from_numpy(frames.images(list(frames.image_shapes)[camera], rows))
        return images, [frames.instructions[episode] for episode in episodes]

    def cached(self, facts: Sequence[Any], compute: Callable[[], dict]) -> dict:
        digest = hashlib.sha256()
        for fact in facts:
            digest.update(fact.numpy().tobytes() if torch.is_tensor(fact) else repr(fact).encode())
        path = cache_folder() / "labels" / f"{digest.hexdigest()[:16]}.safetensors"
        remove_dead(path.parent)
        with in_turn(path):
            mark_used(path)
            if path.exists():
                try:
                    return load_file(path)
                except SafetensorError:
                    console.print(f"The cache '{path}' is damaged, and is built again.")
            made = compute()
            with replacing(path) as file:
                file.write(save(made))
        return made

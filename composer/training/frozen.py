"""Runs the frozen models over the data once: sentence embeddings, and the frames' slots."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils._pytree import tree_map
from torch.utils.data import default_convert

from composer.data.cache import FrameCache
from composer.policy.model import Policy
from composer.system.atomic import replacing, require_space
from composer.system.console import track
from composer.system.devices import one_thread
from perception.rewording import reworded
from perception.text import Language, TextEncoder
from perception.world_model import Scene

T = TypeVar("T")

SENTENCES_AT_ONCE = 64
MOST_VARIANTS = 2500
"""The most rewordings of all instructions together. Data with many wordings needs few more."""
VARIED_SHARE = 0.7
"""The share of samples that draw at random among an instruction and its rewordings."""
FRAMES_AT_ONCE, MOST_THREADS = 8, 6


class Sentences:
    """The embedding of each episode's instruction."""

    @torch.no_grad()
    def __init__(self, text: TextEncoder, instructions: list[str], rewordings: int = 0) -> None:
        own = sorted(set(instructions))
        variants = _variants(text, own, rewordings)
        # By length, so that the sentences that are embedded together need little padding.
        distinct = sorted({*own, *chain(*variants.values())}, key=lambda s: (len(s), s))
        rank = {sentence: index for index, sentence in enumerate(distinct)}
        self.of_episode = torch.tensor(
            [[rank[s] for s in (said, *variants[said])] for said in instructions]
        )
        """Its own sentence's row in the table, then those of the variants."""
        starts = range(0, len(distinct), SENTENCES_AT_ONCE)
        embed = torch.no_grad()(lambda start: text(distinct[start : start + SENTENCES_AT_ONCE]))
        groups = list(in_threads(embed, starts, "Embedding instructions"))
        fields = (
            [row.cpu() for part in parts for row in part] for parts in zip(*groups, strict=True)
        )
        self.table = Language(*(pad_sequence(rows, batch_first=True) for rows in fields))

    def __getitem__(self, episodes: np.ndarray) -> Language:
        return self._rows(self.of_episode[episodes, 0])

    def varied(self, episodes: np.ndarray, rng: np.random.Generator) -> Language:
        """The episodes' instructions, some of them replaced by one of their rewordings."""
        variant = rng.integers(self.of_episode.shape[1], size=len(episodes))
        return self._rows(
            self.of_episode[episodes, variant * (rng.random(len(episodes)) < VARIED_SHARE)]
        )

    def _rows(self, index: torch.Tensor) -> Language:
        return Language(*(field.index_select(0, index) for field in self.table))


def _variants(text: TextEncoder, instructions: list[str], wanted: int) -> dict[str, list[str]]:
    """Each instruction's rewordings: `wanted` of them, or fewer if there are many instructions."""
    count = min(wanted, MOST_VARIANTS // len(instructions))
    if not count:
        return {instruction: [] for instruction in instructions}
    return dict(zip(instructions, reworded(text, instructions, count), strict=True))


def observed(frames: FrameCache, cameras: Sequence[str], rows: np.ndarray) -> dict[str, Any]:
    """The arguments of `Policy.find_slots` for these rows."""
    images = {camera: frames.images(camera, rows) for camera in cameras}
    return {"images": images, "state": frames.state[rows]}


@torch.no_grad()
def find_slots_at(policy: Policy, frames: FrameCache, rows: np.ndarray) -> Scene:
    seen = default_convert(observed(frames, policy.vision.slot_cameras, rows))
    return policy.find_slots(**tree_map(lambda part: part.to(policy.device), seen))


def in_threads(work: Callable[[Any], T], items: Sequence, label: str) -> Iterator[T]:
    """Runs single-threaded jobs side by side, which is faster than sharing small operations."""
    pool = ThreadPoolExecutor(min(torch.get_num_threads(), MOST_THREADS))
    with one_thread(), ExitStack() as stack:
        stack.callback(pool.shutdown, cancel_futures=True)
        yield from track(pool.map(work, items), label, len(items))


def encode_slots(
    policy: Policy,
    frames: FrameCache,
    rows: np.ndarray,
    path: Path,
    device: torch.device,
    bf16: bool,
) -> None:
    """Writes the slots of these rows to a `.npy` file."""
    policy.to(device).eval()
    shape = (len(rows), *find_slots_at(policy, frames, np.arange(1)).slots.shape[1:])
    require_space(path.parent, 4 * math.prod(shape), "Make room, and go on with --resume.")
    at_once = FRAMES_AT_ONCE * (1 if device.type == "cpu" else 32)

    def find(start: int) -> bytes:
        with torch.autocast(device.type, torch.bfloat16, enabled=bf16):
            scene = find_slots_at(policy, frames, rows[start : start + at_once])
        return scene.slots.cpu().numpy().tobytes()

    with replacing(path) as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        file.writelines(in_threads(find, range(0, len(rows), at_once), "Finding slots"))

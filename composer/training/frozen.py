"""What frozen models make of the data, computed once: sentences' embeddings and slots."""

import math
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from composer.atomic import replacing, require_space
from composer.console import track
from composer.data.cache import FrameCache
from composer.devices import one_thread
from composer.policy import Policy
from perception.text import Language, TextEncoder

SENTENCES_AT_ONCE = 64
FRAMES_AT_ONCE, MOST_THREADS = 16, 6


class Sentences:
    """The embedding of each episode's instruction."""

    @torch.no_grad()
    def __init__(self, text: TextEncoder, instructions: list[str]) -> None:
        distinct = sorted(set(instructions), key=lambda sentence: (len(sentence), sentence))
        rank = {sentence: index for index, sentence in enumerate(distinct)}
        self.of_episode = torch.tensor([rank[sentence] for sentence in instructions])
        starts = range(0, len(distinct), SENTENCES_AT_ONCE)
        groups = [
            text(distinct[start : start + SENTENCES_AT_ONCE])
            for start in track(starts, "Embedding instructions", len(starts))
        ]
        fields = (
            [row.cpu() for part in parts for row in part] for parts in zip(*groups, strict=True)
        )
        self.table = Language(*(pad_sequence(rows, batch_first=True) for rows in fields))

    def __getitem__(self, episodes: np.ndarray) -> Language:
        index = self.of_episode[episodes]
        return Language(*(field.index_select(0, index) for field in self.table))


def encode_slots(policy: Policy, frames: FrameCache, path: Path, device: torch.device) -> None:
    """Writes every frame's slots to a `.npy` file."""
    assert policy.world is not None
    policy.to(device).eval()
    shape = (len(frames), policy.world.count, policy.world.slot_width)
    require_space(path.parent, 4 * math.prod(shape), "Make room, and go on with --resume.")
    at_once = FRAMES_AT_ONCE * (1 if device.type == "cpu" else 16)
    starts = range(0, len(frames), at_once)

    @torch.no_grad()
    def find(start: int) -> bytes:
        rows = np.arange(start, min(start + at_once, len(frames)))
        images = torch.from_numpy(frames.images(policy.spec.scene_camera, rows))
        return policy.look(images.to(device)).slots.cpu().numpy().tobytes()

    # Batches side by side keep the cores busier than many small operations that each are shared.
    pool = ThreadPoolExecutor(min(torch.get_num_threads(), MOST_THREADS))
    with replacing(path) as file, one_thread(), ExitStack() as stack:
        stack.callback(pool.shutdown, cancel_futures=True)
        header = {"descr": "<f4", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        file.writelines(track(pool.map(find, starts), "Finding slots", len(starts)))

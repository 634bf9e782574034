"""Assembles the batches of a stage, computing whatever is frozen only once."""

import math
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from composer.atomic import replacing, require_space
from composer.console import track
from composer.data.cache import FrameCache
from composer.data.sampler import Sampler, Windows
from composer.devices import one_thread
from composer.policy import Policy
from composer.recipe.schema import POLICY_LOSSES, WORLD_LOSSES, Stage
from perception.text import Language, TextEncoder
from skills.hindsight import WAYPOINTS

Batch = dict[str, Any]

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


class Batches(torch.utils.data.Dataset):
    """Item `step` is that step's batch, with only what the stage's losses need."""

    def __init__(
        self,
        policy: Policy,
        stage: Stage,
        frames: FrameCache,
        sentences: Sentences,
        seed: list[int],
        slots: Path | None,
        share: slice = slice(None),
    ) -> None:
        """`share` is this process's part of each batch."""
        self.frames, self.sentences, self.batch_size = frames, sentences, stage.batch_size
        self.sampler, self.clips = frames.sampler(seed), frames.sampler(seed, with_play=True)
        self.slot_file, self.share = slots, share
        losses, model = stage.losses.weights.keys(), policy.model
        self.scene_camera, self.cameras = policy.spec.scene_camera, policy.whole_views
        self.has_slots, self.foresight = policy.world is not None, model.router.foresight
        self.clip = (
            1 + model.world.forecast_steps if self.has_slots and losses & WORLD_LOSSES else 0
        )
        self.horizon = model.head.horizon if losses & POLICY_LOSSES else 0
        self.past = policy.spec.history - 1
        self.hindsight = policy.hindsight is not None and "hindsight" in losses

    def __getitem__(self, step: int) -> Batch:
        batch = Batch()
        if self.clip:
            windows = self._draw(self.clips, step, self.clip)
            batch["clip"] = clip_batch(self.frames, self.scene_camera, windows)
        if self.horizon:
            batch |= self._decisions(self._draw(self.sampler, step, self.horizon))
        return batch

    def _draw(self, sampler: Sampler, step: int, length: int) -> Windows:
        return Windows(*(part[self.share] for part in sampler.draw(step, self.batch_size, length)))

    @cached_property
    def _slots(self) -> np.ndarray | None:
        """Mapped when first used, so that a loader's process is not sent a copy."""
        return None if self.slot_file is None else np.asarray(np.load(self.slot_file, "r"))

    def _decisions(self, windows: Windows) -> Batch:
        frames, now = self.frames, windows.rows[:, 0]
        past, known = self.sampler.past(windows, self.past)
        seen = np.column_stack([now, past])
        batch = {
            "images": {camera: frames.images(camera, seen) for camera in self.cameras},
            "state": frames.state[now],
            "past_state": frames.state[past],
            "known": known,
            "language": self.sentences[windows.episode],
            "actions": frames.action[windows.rows],
            "valid": windows.valid,
            "previous_action": frames.action[windows.before],
            "elapsed": windows.elapsed,
        }
        if self.has_slots:
            batch["scene"] = self._scene(now)
            batch["past_scenes"] = [self._scene(rows) for rows in past.T]
            if self.foresight:
                batch["previous_scene"] = self._scene(windows.before)
        if self.hindsight:
            batch["first_scene"] = self._scene(frames.first_rows[windows.episode])
            batch["waypoints"] = frames.state[self.sampler.waypoints(windows.episode, WAYPOINTS)]
        return batch

    def _scene(self, rows: np.ndarray) -> np.ndarray:
        if self._slots is None:
            return self.frames.images(self.scene_camera, rows)
        return self._slots[rows]


def clip_batch(frames: FrameCache, camera: str, windows: Windows) -> Batch:
    """Each window's frames after the one before it, and the robot's state and actions."""
    return {
        "images": frames.images(camera, np.column_stack([windows.before, windows.rows])),
        "state": frames.state[windows.rows[:, 0]],
        "actions": frames.action[windows.rows[:, :-1]],
        "valid": windows.valid[:, 1:],
    }

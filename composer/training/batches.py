"""Assembles the batches of a stage."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from composer.data.cache import FrameCache
from composer.data.sampler import Sampler, Windows
from composer.policy import Policy
from composer.recipe.stages import POLICY_LOSSES, WORLD_LOSSES, Stage
from composer.training.frozen import Sentences
from skills.hindsight import WAYPOINTS

Batch = dict[str, Any]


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

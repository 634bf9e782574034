"""Assembles the batches of a stage."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from composer.data.cache import FrameCache
from composer.data.pauses import paused_rows
from composer.data.sampler import Sampler, Windows
from composer.policy.model import Policy
from composer.recipe.stages import WORLD_GROUPS, Stage
from composer.training.frozen import Sentences, observed
from perception.names import mentions
from skills.dwell_time import WAYPOINTS

Batch = dict[str, Any]

BY_DECISIONS = 0.5
"""The share of samples whose history is that of a served policy, which sees only its requests."""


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
        spec, self.execute = policy.spec, policy.model.execution.execute
        if stage.losses.groups - WORLD_GROUPS:
            periods = {
                spec.state + column: period for column, period in spec.action_periods.items()
            }
            pauses = paused_rows(frames, spec.state_periods | periods, least=self.execute)
            self.sampler = self.sampler.without(pauses)
        self.slot_file, self.share = slots, share
        losses, model, vision = stage.losses, policy.model, policy.vision
        groups = losses.groups & vision.loss_groups
        self.slot_cameras, self.cameras = vision.slot_cameras, vision.dense.cameras
        self.foresight, self.past = model.router.foresight, policy.spec.history - 1
        self.endings = model.router.endings and bool(vision.slot_count)
        self.pairs = "extractor" in groups
        self.clip = 1 + model.world.forecast_steps if "dynamics" in groups else 0
        self.horizon = model.head.horizon if groups & {"policy", "selector"} else 0
        self.next_images = bool(losses.next_frame)
        self.dwell_time = "selector" in groups and bool(losses.hindsight)
        said = {text: _mentions(text, spec.names) for text in set(frames.instructions)}
        self.mentions = np.array([said[text] for text in frames.instructions], np.int8)
        self.slot_rows = np.arange(len(frames) if slots else 0)
        """The rows whose slots the file holds."""
        if slots and (count := frames_drawn(policy, stage, frames)) < len(frames):
            self.sampler, self.clips = self.sampler.thinned(count), self.clips.thinned(count)
            self.slot_rows = np.unique(np.concatenate([*self._rows_with_slots()], axis=None))

    def __getitem__(self, step: int) -> Batch:
        batch = Batch()
        if self.clip:
            batch["clip"] = self._clip(self._draw(self.clips, step, self.clip))
        if self.pairs:
            batch["pairs"] = self._pairs(self._draw(self.clips, step, 1), step)
        if self.horizon:
            batch |= self._decisions(self._draw(self.sampler, step, self.horizon), step)
        return batch

    def _rows_with_slots(self) -> Iterator[np.ndarray]:
        if self.clip:
            clips = self.clips.every(self.clip)
            yield from (clips.before, clips.rows)
        if self.horizon:
            windows = self.sampler.every(1)
            yield from (windows.rows, self.frames.first_rows[windows.episode])
            if self.foresight:
                yield windows.before
            if self.endings:
                yield self.frames.last_rows[windows.episode]

    def _draw(self, sampler: Sampler, step: int, length: int) -> Windows:
        return Windows(*(part[self.share] for part in sampler.draw(step, self.batch_size, length)))

    def _rng(self, step: int) -> np.random.Generator:
        """For what is drawn beside the windows."""
        return np.random.default_rng([*self.sampler.seed, step, 1 + (self.share.start or 0)])

    @cached_property
    def _slots(self) -> np.ndarray | None:
        """Mapped when first used, so that a loader's process is not sent a copy."""
        return None if self.slot_file is None else np.asarray(np.load(self.slot_file, "r"))

    def _decisions(self, windows: Windows, step: int) -> Batch:
        frames, now = self.frames, windows.rows[:, 0]
        stride = self._history_strides(step, len(now))
        past, known = self.sampler.past(windows, self.past, stride)
        seen = np.column_stack([now, past])
        batch = {
            "images": {camera: frames.images(camera, seen) for camera in self.cameras},
            "state": frames.state[now],
            "past_state": frames.state[past],
            "known": known,
            "ages": stride * np.arange(1, self.past + 1),
            "language": self.sentences.varied(windows.episode, self._rng(step)),
            "actions": frames.action[windows.rows],
            "valid": windows.valid,
            "previous_action": frames.action[windows.before],
            "elapsed": windows.elapsed,
        }
        batch["other_state"] = frames.state[self.sampler.elsewhere(windows, self._rng(step))]
        batch["scene"] = self._scene(now)
        batch["past_scenes"] = [self._scene(rows) for rows in past.T]
        if self.foresight:
            batch["previous_scene"] = self._scene(windows.before)
        if self.endings:
            batch["last_scene"] = self._scene(frames.last_rows[windows.episode])
        if self.dwell_time:
            batch["first_scene"] = self._scene(frames.first_rows[windows.episode])
            batch["first_state"] = frames.state[frames.first_rows[windows.episode]]
            batch["mentions"] = self.mentions[windows.episode]
            batch["waypoints"] = frames.state[self.sampler.waypoints(windows.episode, WAYPOINTS)]
        return batch

    def _history_strides(self, step: int, count: int) -> np.ndarray:
        """The frames between a sample's observations: 1, or as many as between two decisions."""
        rng = self._rng(step).spawn(1)[0]
        usual = rng.choice([self.execute, int(rng.integers(1, self.horizon + 1))], (count, 1))
        return np.where(rng.random((count, 1)) < BY_DECISIONS, usual, 1)

    def _pairs(self, windows: Windows, step: int) -> Batch:
        """Each drawn frame, and any other of its episode."""
        frames, episode = self.frames, windows.episode
        other = self._rng(step).integers(self.clips.lengths[episode])
        rows = np.column_stack([windows.rows[:, 0], self.clips.first_rows[episode] + other])
        return observed(frames, self.slot_cameras, rows)

    def _clip(self, windows: Windows) -> Batch:
        """Each window's frames after the one before it, and the robot's state and actions."""
        frames, rows = self.frames, windows.rows
        clip = {
            "scene": self._scene(np.column_stack([windows.before, rows]).ravel()),
            "state": frames.state[rows[:, 0]],
            "actions": frames.action[rows[:, :-1]],
            "valid": windows.valid[:, 1:],
        }
        if self.next_images:
            clip["next_images"] = frames.images(self.slot_cameras[0], rows[:, 1])
        return clip

    def _scene(self, rows: np.ndarray) -> np.ndarray | Batch:
        """The slots where those were found in advance, or else what they are found from."""
        if self._slots is None:
            return observed(self.frames, self.slot_cameras, rows)
        return self._slots[self.slot_rows.searchsorted(rows)]


def frames_drawn(policy: Policy, stage: Stage, frames: FrameCache) -> int:
    """Among how many frames a stage draws, if their slots are found in advance."""
    if not stage.repeats or policy.spec.history > 1:
        return len(frames)
    return min(len(frames), -(-stage.steps * stage.batch_size // stage.repeats))


def _mentions(instruction: str, names: list[str]) -> list[int]:
    """`Candidates.mention` for each name, and last for a slot without one, whose number is -1."""
    places = mentions(instruction, names)
    return [*(place or -any(places) for place in places), 0]

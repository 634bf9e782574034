"""Runs a recipe's stages that learn from demonstrations, in order."""

import gc
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import torch
from torch.utils.data import DataLoader

from composer.data.cache import FrameCache
from composer.policy.model import Policy
from composer.recipe.changes import differences
from composer.recipe.schema import Recipe
from composer.recipe.stages import Stage
from composer.system.console import console
from composer.system.devices import uses_bf16
from composer.system.errors import InputError
from composer.system.processes import keep_freed_memory
from composer.training.batches import Batches, frames_drawn
from composer.training.checkpoints import (
    candidates,
    reward_checkpoint,
    stage_key,
    world_key,
)
from composer.training.distributed import DistributedContext
from composer.training.fitting import Fitter, History, stage_seed
from composer.training.frozen import Sentences, encode_slots
from composer.training.loading import batch_loader
from composer.training.stage import StageModule
from composer.training.statistics import fit_endings, fit_statistics, prepare_vision


class Job(NamedTuple):
    """A stage that has something to train."""

    name: str
    stage: Stage
    checkpoint: Path
    slots: Path | None


@dataclass
class Training:
    """A policy, its data, and the stages that train it."""

    recipe: Recipe
    policy: Policy
    frames: FrameCache
    sentences: Sentences
    run: Path
    store: Path
    """Checkpoints and precomputed slots, named by all that went into them."""
    device: torch.device
    context: DistributedContext = field(default_factory=DistributedContext)
    init_key: str = ""
    """With `init`, a digest of the weights that the policy starts from."""

    @property
    def bf16(self) -> bool:
        return uses_bf16(self.recipe.hardware.precision, self.device)

    def fit(self) -> dict[str, History]:
        """Trains the policy in place, going on from any checkpoints in the store."""
        keep_freed_memory()
        histories, jobs = {}, {job.name: job for job in self.jobs()}
        if not self.init_key:
            fit_statistics(self.policy, self.frames)
        if not self.init_key or any("extractor" in j.stage.losses.groups for j in jobs.values()):
            mirrored = bool(self.recipe.augmentation.mirror)
            prepare_vision(self.policy, self.frames, mirrored, self.device, self.bf16)
        for name, stage in self.recipe.stages.items():
            if name in jobs:
                histories[name] = self._fit_stage(jobs[name])
                # A Trainer is a reference cycle. It holds the EMA on the device, and the mapped
                # file of slots, which Windows cannot delete until that is freed.
                gc.collect()
            elif not stage.is_rewarded:
                console.print(f"Stage {name} is skipped: {self._reason_to_skip(stage)}.")
        return histories

    def jobs(self) -> list[Job]:
        """The stages that will run. Each one's checkpoint is named by a digest of its inputs."""
        jobs, key = [], self.frames.key + self.init_key
        extractor_key = key
        for name, stage in self.recipe.stages.items():
            if not (stage.is_rewarded or self._reason_to_skip(stage)):
                key = stage_key(self.recipe, stage, key, self.policy.spec.vocabulary)
                slots = None
                if {"encoder", "world"} & set(stage.train):
                    extractor_key = key
                elif self.policy.vision.slot_count:
                    # Stages that draw among all frames share one file.
                    is_thinned = frames_drawn(self.policy, stage, self.frames) < len(self.frames)
                    name_key = key if is_thinned else world_key(self.recipe, extractor_key)
                    slots = self.store / f"slots-{name_key}.npy"
                jobs.append(Job(name, stage, self.store / f"{name}-{key}.ckpt", slots))
        # Slots are found in advance only if some stage would see each frame more than once.
        needed = {
            j.slots
            for j in jobs
            if j.stage.steps * j.stage.batch_size > frames_drawn(self.policy, j.stage, self.frames)
        }
        return [job if job.slots in needed else job._replace(slots=None) for job in jobs]

    @property
    def reward_checkpoint(self) -> Path:
        keys = [self.frames.key + self.init_key, *(job.checkpoint.stem for job in self.jobs())]
        return reward_checkpoint(self.recipe, self.store, keys[-1])

    def require_same_data(self) -> None:
        """Refuses to resume on changed data, which shows as a checkpoint of another name."""
        own = {job.checkpoint.stem for job in self.jobs()}
        own |= {self.reward_checkpoint.stem} if self.recipe.reward_stage else set()
        for path in self.store.glob("*.ckpt"):
            if path.name.partition(".")[0] not in own:
                raise InputError(
                    f"The data has changed since {path} was saved. "
                    "Put it back as it was, or start a new run."
                )

    def reusable(self, earlier: Path) -> dict[Path, Path]:
        """An earlier run's checkpoints that this run would repeat, and where to copy each."""
        jobs = self.jobs()
        targets = [
            path for job in jobs for path in (*self.candidates(job).values(), job.checkpoint)
        ]
        found = {earlier / "checkpoints" / target.name: target for target in targets}
        if found := {source: target for source, target in found.items() if source.exists()}:
            return {source: target for source, target in found.items() if not target.exists()}
        changed = differences(earlier, self.recipe, ignoring={"head", "checkpoint", "evaluation"})
        raise InputError(
            f"'{earlier}' has no stage that this run could reuse: "
            f"{changed or 'it has no world stage, or its data or checkpoints have changed'}. "
            "Repeat its settings, or leave out --reuse."
        )

    def candidates(self, job: Job) -> dict[int, Path]:
        """The checkpoints to choose the policy from, which only the last stage has."""
        is_last = job.name == self.jobs()[-1].name and not self.recipe.reward_stage
        return (
            candidates(job.checkpoint, job.stage.steps, self.recipe.checkpoint) if is_last else {}
        )

    def _reason_to_skip(self, stage: Stage) -> str | None:
        if not stage.steps:
            return "it has 0 steps"
        parts = self.policy.parts()
        has_weights = any(list(m.parameters()) for part in stage.train for m in parts[part])
        if not (has_weights and stage.losses.groups & self.policy.vision.loss_groups):
            return f"it has nothing to train with selector.kind={self.recipe.selector.kind}"
        return None

    def _fit_stage(self, job: Job) -> History:
        name, stage, checkpoint, slots = job
        recipe, context, seed = self.recipe, self.context, stage_seed(self.recipe, name)

        def loader_from(step: int) -> DataLoader:
            if "router" in stage.train and not self.init_key:
                fit_endings(self.policy, self.frames)
            share = slice(context.rank, None, context.size)
            batches = Batches(self.policy, stage, self.frames, self.sentences, seed, slots, share)
            if context.is_rank_zero and slots and not slots.exists():
                encode_slots(
                    self.policy, self.frames, batches.slot_rows, slots, self.device, self.bf16
                )
            context.all_gather(None)
            local_processes = context.size // context.machines
            return batch_loader(
                batches, step, recipe.hardware.workers, local_processes, self.device
            )

        module = StageModule(self.policy, stage, recipe.augmentation, seed, bool(self.init_key))
        fitter = Fitter(recipe, self.run, self.device, context)
        return fitter.fit(name, module, loader_from, checkpoint, self.candidates(job))

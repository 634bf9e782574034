"""Every stage under DDP, with two CPU processes on loopback."""

import json
import os
import signal
from functools import partial
from pathlib import Path

import numpy as np
import torch
from children import context, send
from torch.utils.data import default_convert

import composer
from composer.data.cache import FrameCache
from composer.training.batches import Batches
from composer.training.frozen import Sentences

STEP = "composer.training.stage.StageModule.training_step"


def keep_weights(_callback, _trainer, module):
    torch.save(module.policy.state_dict(), f"rank{os.environ['RANK']}.pt")


def spoil_batch(module, batch):
    batch["actions"][0] = torch.nan


def test_two_processes_train_as_one_and_resume_to_the_same_bytes(workshop):
    at_the_end = ("composer.training.callbacks.CheckpointCallback.on_train_end", 3, keep_weights)
    first_rank, other = context("--out", "run", at=[at_the_end] * 2)
    assert (first_rank.status, other.status) == (0, 0), first_rank.said + other.said
    first, second = (torch.load(f"rank{rank}.pt") for rank in (0, 1))
    assert all(torch.equal(first[name], second[name]) for name in first)
    assert len(list(workshop.glob("cache/frames/*/*.json"))) == 1
    assert "in 2 processes" in first_rank.said and "Finished" not in other.said
    results = json.loads(Path("run/results.json").read_bytes())
    assert list(results["training"]) == ["world", "policy", "finetune"]
    assert len(results["recorded_episodes"]) == len(list(Path("run/traces").glob("*.jsonl"))) == 1

    # As two machines of a SLURM job, of which only the second hears that its time is up.
    stop = (STEP, 7, partial(send, signal.SIGTERM))
    assert [fit.status for fit in context(launcher="srun", at=(None, stop))] == [143, 143]
    assert [fit.status for fit in context("--resume", launcher="srun")] == [0, 0]
    saved = (Path(run, "policy/policy.safetensors").read_bytes() for run in ("run", "runs/tiny"))
    assert next(saved) == next(saved)


def test_a_fault_in_one_process_stops_both(workshop):
    fits = context(at=(None, (STEP, 6, spoil_batch)))
    assert [fit.status for fit in fits] == [1, 1] and "not finite at step 1" in fits[0].said


def test_a_batch_that_cannot_be_shared_is_refused(workshop):
    fits = context("stages.world.batch_size=3")
    assert [fit.status for fit in fits] == [2, 2] and "Make it a multiple" in fits[0].said
    assert not Path("runs").exists()


def test_the_processes_shares_make_up_one_processs_batch(make_policy, recording, stub_text):
    policy, recipe = make_policy()
    frames = FrameCache(composer.open_dataset(recording), ["static"])
    given = policy, recipe.stages["policy"], frames, Sentences(stub_text, frames.instructions), [0]
    whole = Batches(*given, None)[5]["actions"]
    for rank in (0, 1):
        share = default_convert(Batches(*given, None, slice(rank, None, 2))[5])
        assert np.array_equal(share["actions"], whole[rank::2])

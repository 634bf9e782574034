import copy
import json
import pickle
import shutil
from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.utils.data import default_convert

import composer
from composer.data.cache import FrameCache
from composer.system.errors import InputError
from composer.training import loading
from composer.training import stage as stage_module
from composer.training.advice import advise
from composer.training.batches import Batches
from composer.training.frozen import Sentences
from composer.training.optimizers import Muon
from composer.training.trainer import Training


@pytest.fixture
def training(make_policy, recording, stub_text, tmp_path):
    def make(*overrides, folder="run", recipe="sdp_calvin"):
        policy, loaded = make_policy(*overrides, recipe=recipe)
        frames = FrameCache(composer.open_dataset(recording), loaded.data.cameras)
        run = tmp_path / folder
        (run / "store").mkdir(parents=True, exist_ok=True)
        sentences = Sentences(stub_text, frames.instructions)
        return Training(loaded, policy, frames, sentences, run, run / "store", torch.device("cpu"))

    return make


def weights(policy):
    return copy.deepcopy(policy.state_dict())


def changed(before, policy):
    return {
        name for name, value in policy.state_dict().items() if not torch.equal(value, before[name])
    }


@pytest.mark.parametrize(
    "overrides",
    [
        ["head.kind=flow", "selector.kind=all", "world.neighbours=2"],
        ["head.kind=act", "data.cameras=[static, wrist]", "router.foresight=true"],
        ["head.kind=regression", "selector.kind=random", "hardware.precision=fp32"],
        ["selector.kind=global"],
        ["selector.flat=true", "selector.evidence=dwell"],
        [
            "head.kind=shortcut",
            "execution.history=3",
            "data.cameras=[static, wrist]",
            "augmentation.shift=2",
            "encoder.readout=grid",
        ],
        [
            "stages.policy.losses.entropy=1",
            "stages.policy.losses.information=1",
            "stages.policy.ema=0.9",
        ],
    ],
    ids=" ".join,
)
def test_a_stage_changes_every_weight_of_its_parts_and_nothing_else(training, overrides):
    first = training(*overrides, "stages.policy.steps=0")
    first.fit()
    before, second = (
        weights(first.policy),
        training(*overrides, "stages.policy.optimizer.weight_decay=0"),
    )
    second.fit()
    policy = second.policy
    trained = {
        id(p)
        for part in ("selector", "router", "head")
        for m in policy.parts()[part]
        for p in m.parameters()
    }
    expected = {name for name, p in policy.named_parameters() if id(p) in trained}
    if policy.model.head.kind in ("act", "regression"):
        expected -= {"head.decoder.actions.weight"}  # Their queries start from zeros.
    assert changed(before, policy) == expected


@pytest.mark.parametrize(
    ("recipe", "overrides"), [("sdp_joint", []), ("sdp_finetune", ["stages.finetune.steps=2"])]
)
def test_the_world_model_can_learn_alongside_the_policy(training, recipe, overrides):
    run = training(*overrides, recipe=recipe)
    before, histories = weights(run.policy), run.fit()
    assert {"affinity", "action"} <= list(histories.values())[-1][-1].keys()
    parts = {name.removeprefix("vision.").split(".")[0] for name in changed(before, run.policy)}
    assert {"world_model", "head"} <= parts and ("encoder" in parts) == (recipe == "sdp_finetune")


def test_the_world_stage_is_skipped_under_the_global_encoder(training, capsys):
    assert list(training("selector.kind=global").fit()) == ["policy"]
    printed = capsys.readouterr().out
    assert "Stage world is skipped" in printed and "Stage dynamics is skipped" in printed


def test_a_shared_world_stage_gives_the_same_policy_as_an_own_one(training, capsys):
    training().fit()
    capsys.readouterr()
    shared, alone = training("head.kind=flow"), training("head.kind=flow", folder="alone")
    shared.fit()
    assert capsys.readouterr().out.count("is reused") == 2
    alone.fit()
    assert not changed(weights(alone.policy), shared.policy)


def test_muon_steps_as_torchs_own_does():
    ours = [torch.nn.Parameter(torch.zeros(shape)) for shape in ((64, 96), (96, 64))]
    theirs = copy.deepcopy(ours)
    for mine, other in zip(ours, theirs, strict=True):
        mine.grad = torch.randn_like(mine)
        other.grad = mine.grad.clone()
    Muon([{"params": ours}], bf16=False, lr=0.1).step()
    torch.optim.Muon(theirs, lr=0.1, adjust_lr_fn="match_rms_adamw").step()
    torch.testing.assert_close(ours, theirs, atol=5e-3, rtol=0)


def test_slots_that_are_not_objects_and_a_deaf_selector_get_warnings(training):
    run = training("world.grouping=textbook")
    run.fit()
    run.policy.vision.selector.task[0].weight.data.zero_()
    warnings = " ".join(advise(run.policy, run.frames, run.sentences, {}))
    assert "collapsed" in warnings and "locked on" in warnings
    run.policy.spec = run.policy.spec.model_copy(update={"names": ["robot", "banana"]})
    run.frames.instructions = ["take the banana", "lift the banana"] * 5
    assert "locked on" not in " ".join(advise(run.policy, run.frames, run.sentences, {}))


@pytest.mark.parametrize(("kl", "warns"), [(0.001, True), (0.5, False)])
def test_a_collapsed_latent_gets_a_warning(make_policy, kl, warns):
    policy, _ = make_policy("selector.kind=global", "head.kind=act")
    advice = advise(policy, None, None, {"policy": [{"kl": 2.0}, {"kl": kl}]})
    assert any("head.beta" in text for text in advice) == warns


def test_a_healthy_run_gets_no_warning(trained):
    assert json.loads((trained / "results.json").read_text())["warnings"] == []


def test_frozen_parts_are_in_eval_mode_and_the_others_train(training, monkeypatch):
    step, modes = stage_module.StageModule.training_step, []

    def noting(self, batch):
        parts = self.policy.parts().items()
        modes.append({name for name, part in parts if any(m.training for m in part)})
        return step(self, batch)

    monkeypatch.setattr(stage_module.StageModule, "training_step", noting)
    training("stages.policy.steps=2", "stages.policy.batch_size=200").fit()  # Slots come between.
    stages = [{"world", "dynamics"}, {"dynamics"}, {"selector", "router", "head"}]
    assert modes == [parts for parts in stages for _ in range(2)]


def test_a_stage_ends_with_the_ramped_average_of_its_weights(training, monkeypatch):
    step, seen = stage_module.StageModule.optimizer_step, []

    def noting(self, *arguments, **named):
        step(self, *arguments, **named)
        seen.append(self.policy.head.denoiser.out.bias.detach().clone())

    monkeypatch.setattr(stage_module.StageModule, "optimizer_step", noting)
    run = training("stages.world.steps=0", "stages.dynamics.steps=0", "stages.policy.ema=0.26")
    run.fit()
    average = seen[0]
    for weight, decay in zip(seen[1:], (2 / 11, 3 / 12, 0.26), strict=True):
        average = weight.lerp(average, decay)
    torch.testing.assert_close(run.policy.head.denoiser.out.bias.data, average, atol=1e-7, rtol=0)


@pytest.mark.parametrize("norm", ["frozen", "group"])
def test_no_encoder_keeps_running_statistics_that_an_average_would_miss(make_policy, norm):
    policy, _ = make_policy(f"encoder.norm={norm}", "encoder.stages=2")
    before, images = weights(policy), torch.randint(256, (3, 32, 32, 3), dtype=torch.uint8)
    together = policy.train().vision.encoder(images)
    torch.testing.assert_close(
        together[:1], policy.vision.encoder(images[:1]), atol=1e-4, rtol=1e-4
    )
    assert not changed(before, policy)


def test_too_little_shared_memory_is_named_before_training(training, monkeypatch, tmp_path):
    monkeypatch.setattr(loading, "cores", lambda: 16)
    monkeypatch.setattr(loading, "SHARED_MEMORY", tmp_path)
    run = training("hardware.workers=8", "stages.world.batch_size=80")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=64e6))
    with pytest.raises(InputError, match=r"64 MB are free.*hardware\.workers.*--shm-size"):
        run.fit()


def test_the_loader_resumes_at_its_step_with_workers_or_without(training, monkeypatch):
    monkeypatch.setattr(loading, "cores", lambda: 4)
    run = training("data.cameras=[static, wrist]")
    batches = Batches(run.policy, run.recipe.stages["policy"], run.frames, run.sentences, [0], None)
    expected = [default_convert(batches[step]) for step in (5, 6, 7)]
    spawned = pickle.loads(pickle.dumps(batches))  # As a worker that is not forked gets them.
    for source, workers in ((batches, 2), (spawned, 0)):
        loader = loading.batch_loader(source, 5, workers, 1, torch.device("cpu"))
        torch.testing.assert_close(list(islice(loader, 3)), expected)


@pytest.mark.parametrize("name", ["dynamics", "policy"])
def test_a_stage_with_repeats_finds_fewer_slots_and_gets_the_right_ones(training, name):
    run = training(f"stages.{name}.repeats=2", "router.foresight=true")
    run.fit()
    job = next(job for job in run.jobs() if job.name == name)
    given = (run.policy, job.stage, run.frames, run.sentences, [0])
    stored, fresh = Batches(*given, job.slots), Batches(*given, None)
    assert len(np.load(job.slots)) == len(stored.slot_rows) < len(run.frames) / 4
    fresh.sampler, fresh.clips = stored.sampler, stored.clips
    got, images = (batch.get("clip", batch) for batch in (stored[1], default_convert(fresh[1])))
    for key in got.keys() & {"scene", "first_scene", "previous_scene"}:
        found = run.policy.find_slots(**images[key]).slots
        np.testing.assert_allclose(got[key], found.detach(), atol=2e-3)


def test_several_threads_train_to_the_same_bits_every_time(training):
    threads, settings = torch.get_num_threads(), ["stages.world.batch_size=8", "world.scenes=2"]
    runs = [training(*settings, folder=name) for name in "ab"]
    torch.set_num_threads(3)
    try:
        for run in runs:
            run.fit()
    finally:
        torch.set_num_threads(threads)
    assert not changed(weights(runs[0].policy), runs[1].policy)

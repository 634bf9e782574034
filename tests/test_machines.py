"""GPUs, Macs, ARM and Windows, none of which is at hand: each test imposes one's rules here."""

import gc
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import filelock
import pytest
import torch
from torch import nn

from composer import ablate, fit
from composer.envs.catalogue import ENVIRONMENTS
from composer.evaluation.workers import worker_count
from composer.recipe.evaluation import Evaluation
from composer.runtime.packing import pack_large_layers
from composer.system.atomic import building, remove_whole
from composer.system.devices import device_named, uses_bf16
from composer.system.errors import InputError
from composer.system.folders import claimed
from composer.trace.report import write_report
from composer.training.callbacks import RampedEMA
from composer.training.stage import StageModule
from composer.training.trainer import Training

READS_A_VALUE = ("__bool__", "__float__", "__int__", "item", "tolist", "cpu")
LOOP = ("training/stage.py", "callbacks.py", "optimizers.py", "swa_utils.py", "torchmetrics")


def test_the_average_lives_on_the_device_and_reads_nothing_back():
    """Meta tensors stand for a GPU's. They have no values to read, and mix with no others."""
    module = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2))
    module.device = torch.device("cpu")  # Lightning sets callbacks up before it moves the model.
    averaging = RampedEMA(0.99, torch.device("meta"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lightning.pytorch.callbacks.weight_averaging.is_overridden", lambda *_: 0)
        averaging.setup(None, module, "fit")
    for step in (1, 2):
        averaging.on_train_batch_end(SimpleNamespace(global_step=step), module.to("meta"))
    assert all(weight.is_meta for weight in averaging._average_model.state_dict().values())


def test_the_training_loop_waits_for_the_device_only_to_log_or_save(workshop, monkeypatch):
    steps, waited, training_step = [], set(), StageModule.training_step

    def counted(module, batch):
        steps.append(module.global_step + 1)
        return training_step(module, batch)

    def watched(read):
        def noted(*given):
            caller = sys._getframe(1).f_code.co_filename
            if steps and any(name in caller for name in LOOP):
                waited.add(steps[-1])
            return read(*given)

        return noted

    monkeypatch.setattr(StageModule, "training_step", counted)
    for name in READS_A_VALUE:
        monkeypatch.setattr(torch.Tensor, name, watched(getattr(torch.Tensor, name)))
    stages = ["stages.world=null", "stages.finetune=null", "stages.policy.steps=40"]
    stages += ["selector.kind=global", "stages.policy.losses={action: 1}"]
    fit.main(["tiny.yaml", *stages, "checkpoint.every_steps=15", "evaluation.episodes=0"])
    assert waited == {*range(4, 41, 4), 15, 30}


def test_a_bad_loss_between_two_readings_reaches_no_checkpoint(workshop, monkeypatch):
    training_step = StageModule.training_step

    def spoiled(module, batch):
        if module.global_step == 8:
            batch["actions"][0] = torch.nan
        return training_step(module, batch)

    monkeypatch.setattr(StageModule, "training_step", spoiled)
    with pytest.raises(FloatingPointError, match="not finite at step 8"):
        fit.main(
            ["tiny.yaml", "stages.policy.steps=80", "checkpoint.every_steps=7", "--out", "run"]
        )
    (saved,) = Path("run/checkpoints").glob("policy-*")
    assert torch.load(saved)["global_step"] == 7


@pytest.mark.parametrize(
    ("device", "free", "asked", "expected"),
    [
        ("cpu", 0, 0, 16),
        ("cuda", 80, 0, 4),
        ("cuda", 3, 0, 2),
        ("cuda", 0, 0, 1),
        ("cuda", 0, 9, 9),
    ],
)
def test_evaluation_loads_no_more_policies_than_a_gpu_holds(
    monkeypatch, device, free, asked, expected
):
    monkeypatch.setattr("composer.envs.base.cores", lambda: 64)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (free * 2**30, 0))
    layer = nn.Linear(4096, 4096, device="meta")
    agent = SimpleNamespace(policy=layer, text=layer, device=torch.device(device))
    settings = Evaluation(episodes=1000, workers=asked)
    assert worker_count(agent, ENVIRONMENTS["tabletop"](), settings) == expected


def test_a_mac_uses_its_gpu_in_fp32_and_from_one_process(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert device_named("auto").type == device_named("mps").type == "mps"
    assert not uses_bf16("auto", torch.device("mps"))
    assert device_named("auto", gpu=0).type == "cpu"
    with pytest.raises(InputError, match="only one process"):
        device_named("mps", gpu=0)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    with pytest.raises(InputError, match="no Apple GPU"):
        device_named("mps")


def test_gradients_are_clipped_on_a_device_without_foreach_kernels(workshop, monkeypatch):
    """As on a Mac, where asking for those kernels raises."""
    for check in ("_has_foreach_support", "_device_has_foreach_support"):
        monkeypatch.setattr(torch.nn.utils.clip_grad, check, lambda *_: False)
    fit.main(["tiny.yaml", "evaluation.episodes=0", "--out", "run"])
    assert Path("run/results.json").exists()


def test_arm_gets_no_half_precision_though_torch_names_its_engine_x86(monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"architecture": "arm64"})
    pack_large_layers(layer := nn.Linear(512, 512))
    assert not layer.forward.is_half


def in_use():
    """The files that this process has open or mapped."""
    held = {os.path.realpath(link) for link in Path("/proc/self/fd").iterdir()}
    return held | {
        line.split(None, 5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()
    }


@pytest.fixture
def windows(monkeypatch):
    """Nothing in use can be deleted, a rename never replaces, and a lock cleans up after itself."""
    if sys.platform != "linux":
        pytest.skip("the files in use are read from /proc")
    unlink, rename, release = os.unlink, os.rename, filelock.FileLock._release

    def strict_unlink(path, **named):
        if os.path.realpath(path) in in_use():
            raise PermissionError(13, "The file is being used by another process", path)
        unlink(path, **named)

    def strict_rename(source, target):
        if Path(target).exists():
            raise FileExistsError(17, "Cannot create a file when that file already exists", target)
        rename(source, target)

    def tidy_release(lock):
        release(lock)
        Path(lock.lock_file).unlink(missing_ok=True)

    monkeypatch.setattr(os, "unlink", strict_unlink)
    monkeypatch.setattr(os, "rename", strict_rename)
    monkeypatch.setattr(filelock.FileLock, "_release", tidy_release)


def test_folders_are_locked_built_and_removed_under_the_rules_of_windows(windows, tmp_path):
    with claimed(None, tmp_path / "run") as run:
        (run / "empty").mkdir()
        with building(run / "empty") as folder:
            (folder / "file").touch()
        assert (run / "empty/file").exists()
        remove_whole(run / "empty")
    assert not list(tmp_path.iterdir())


def test_a_run_trains_clears_its_slots_and_resumes_under_the_rules_of_windows(
    windows, workshop, monkeypatch
):
    slots, fit_stage = [], Training._fit_stage

    def noting(training, job):
        slots.append(job.slots)
        gc.disable()  # Only a collection that the code asks for may free the mapping.
        return fit_stage(training, job)

    monkeypatch.setattr(Training, "_fit_stage", noting)
    try:
        fit.main(["tiny.yaml", "stages.finetune=null", "--out", "run"])
    finally:
        gc.enable()
    assert slots[-1] and not slots[-1].exists() and Path("run/results.json").exists()

    Path("run/results.json").unlink()  # As if it had stopped while it evaluated.
    fit.main(
        ["tiny.yaml", "stages.finetune=null", "evaluation.episodes=0", "--out", "run", "--resume"]
    )
    assert Path("run/results.json").exists()


def test_an_arm_keeps_the_backslashes_of_a_windows_path(monkeypatch):
    assert ablate._words(r"a=b\ c d='e f' g=#") == ["a=b c", "d=e f", "g=#"]
    with monkeypatch.context() as patch:
        patch.setattr(os, "sep", "\\")
        words = ablate._words(r"data.root=C:\data\new seed=1")
    assert words == [r"data.root=C:\data\new", "seed=1"]


def test_a_report_links_to_a_run_on_another_drive(tmp_path, monkeypatch):
    def refuse(*_):
        raise ValueError("path is on mount 'D:', start on mount 'C:'")

    results = {"success": None, "per_episode": [{"episode": 0, "trace": "0", "page": "0.html"}]}
    with monkeypatch.context() as patch:
        patch.setattr(os.path, "relpath", refuse)
        write_report({tmp_path / "run": results}, tmp_path / "report.html")
    assert (tmp_path / "run/0.html").as_uri() in (tmp_path / "report.html").read_text()

"""Nothing is lost, whatever happens to a run."""

import json
import shutil
import signal
import time
from functools import partial
from pathlib import Path

import pytest
import torch
from children import Fit, limit_files, send
from miniatures import write_dots

import composer
from composer import fit
from composer.system.atomic import building
from composer.system.errors import InputError
from composer.system.folders import claimed

STEP = "composer.training.stage.StageModule.training_step"
KILL = partial(send, signal.SIGKILL)


def weights(run):
    return Path(run, "policy/policy.safetensors").read_bytes()


def half_saved(checkpoint, file):
    file.write(b"PK half of a checkpoint")
    file.flush()
    KILL()


def stay_until_told(*_):
    Path("there").touch()
    while not Path("go on").exists():
        time.sleep(0.02)


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_killed_at_any_moment_a_run_resumes_to_the_same_bytes(workshop, unbroken):
    moments = [
        ("composer.training.run._load_pretrained", 1, KILL),
        ("composer.data.cache_entry.resized", 9, KILL),
        (STEP, 4, KILL),
        ("composer.training.frozen.find_slots_at", 2, KILL),  # While it finds slots.
        ("torch.save", 2, half_saved),
        (STEP, 4, KILL),
        (STEP, 5, KILL),
        ("composer.policy.weights.save_model", 2, KILL),
        ("composer.training.run.publish", 1, KILL),
    ]
    for number, moment in enumerate(moments):
        assert Fit("--out", "run", *["--resume"] * bool(number), at=moment).status == -9, moment
    assert Fit("--out", "run", "--resume").status == 0
    assert weights("run") == weights(unbroken)
    assert not [*workshop.rglob("*.unfinished"), *Path("run").glob(".*")]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_the_step_that_it_interrupts(workshop, unbroken, number):
    stopped = Fit("checkpoint.every_steps=100", at=(STEP, 7, partial(send, number)))
    assert stopped.status == 128 + number and "Traceback" not in stopped.said
    (saved,) = Path("runs/tiny/checkpoints").glob("policy-*")
    assert torch.load(saved, weights_only=True)["global_step"] == 3
    assert Fit("--resume").status == 0
    assert weights("runs/tiny") == weights(unbroken)


@pytest.mark.parametrize(
    "moment",
    [
        ("composer.data.cache_entry.resized", 1),
        ("torch.save", 4),
        ("composer.policy.weights.save_model", 1),
    ],
    ids=["cache", "checkpoint", "policy"],
)
def test_a_full_disk_is_named_and_costs_nothing(workshop, unbroken, moment):
    failed = Fit(at=(*moment, partial(limit_files, 20_000)))
    assert failed.status == 1 and "the disk is full" in failed.said
    assert "Traceback" not in failed.said and not list(workshop.rglob("*.unfinished"))
    assert Fit("--resume").status == 0
    assert weights("runs/tiny") == weights(unbroken)


@pytest.mark.parametrize("stage", ["world", "policy", "finetune"])
def test_a_loss_that_is_not_finite_leaves_only_good_checkpoints(workshop, stage):
    failed = Fit(f"stages.{stage}.optimizer.lr=1e30", "checkpoint.every_steps=1")
    assert failed.status == 1 and f"Lower stages.{stage}.optimizer.lr" in failed.said
    assert not Path("runs/tiny/policy").exists()
    (saved,) = Path("runs/tiny/checkpoints").glob(f"{stage}-*")
    assert str(saved) in failed.said
    state = torch.load(saved, weights_only=True)["state_dict"]
    assert all(weight.isfinite().all() for weight in state.values())


def test_two_processes_share_one_cache_and_never_one_run(workshop, unbroken):
    first = Fit(at=("composer.data.cache_entry.resized", 9, stay_until_told))
    wait_for(Path("there").exists)
    with pytest.raises(InputError, match="Another process is writing"):
        fit.main(["tiny.yaml", "--resume"])
    second = Fit()
    wait_for(lambda: second.log.exists() and "Waiting for another" in second.said)
    Path("go on").touch()
    assert first.status == second.status == 0 and "caching" not in second.said
    assert weights("runs/tiny") == weights("runs/tiny-2") == weights(unbroken)


def test_a_folder_that_is_being_written_is_not_taken_or_replaced(tmp_path):
    with claimed(None, tmp_path / "a/run") as first, claimed(None, tmp_path / "a/run") as second:
        assert (first.name, second.name) == ("run", "run-2")
    assert not list(tmp_path.iterdir())
    with pytest.raises(InputError, match="data-2"), building(tmp_path / "data") as folder:
        (folder / "ours").touch()
        (tmp_path / "data/theirs").mkdir(parents=True)
    assert (tmp_path / "data/theirs").exists() and (tmp_path / "data-2/ours").exists()


def test_resuming_notices_changed_data_and_mends_a_cut_cache(workshop, unbroken, capsys):
    assert Fit(at=(STEP, 8, KILL)).status == -9
    with pytest.raises(InputError, match="seed was 0 and is now 1"):
        fit.main(["tiny.yaml", "seed=1", "--resume"])
    write_dots(workshop / "dots.zarr", speed=2)
    with pytest.raises(InputError, match="The data has changed"):
        fit.main(["tiny.yaml", "--resume"])

    write_dots(workshop / "dots.zarr")  # The same frames in new files are no change.
    shutil.rmtree(workshop / "cache")
    assert Fit("--resume", at=(STEP, 1, KILL)).status == -9
    (images,) = workshop.glob("cache/frames/*/camera0.bin")
    images.write_bytes(images.read_bytes()[:5000])
    resumed = Fit("--resume", "hardware.workers=1")
    assert resumed.status == 0 and "is damaged, and is built again" in resumed.said
    assert weights("runs/tiny") == weights(unbroken)


def test_a_folder_of_other_things_is_not_resumed(workshop):
    with pytest.raises(InputError, match="holds no run"):
        fit.main(["tiny.yaml", "--out", "words", "--resume"])


def test_a_damaged_or_newer_checkpoint_is_named(workshop, unbroken):
    shutil.copytree(unbroken, "run", ignore=shutil.ignore_patterns("results.json"))
    command = ["run/recipe.yaml", "--out", "run", "--resume"]
    (saved,) = Path("run/checkpoints").glob("world-*")
    torch.save(torch.load(saved) | {"format": 99}, saved)
    with pytest.raises(InputError, match=f"{saved.name} has format 99"):
        fit.main(command)
    saved.write_bytes(saved.read_bytes()[:-100])
    with pytest.raises(InputError, match=f"{saved.name} is damaged"):
        fit.main(command)


def test_a_policy_never_returns_nan(unbroken):
    agent = composer.load(unbroken)
    frame = composer.open_dataset(unbroken.parent / "dots.zarr")[0][0]
    with pytest.raises(ValueError, match="'state' is not an array"):
        agent.act(frame | {"state": [1, [2, 3], 4]})
    with pytest.raises(ValueError, match="'state'"):
        agent.act(frame | {"state": [3e38] * 3})
    assert all(map(torch.isfinite, torch.tensor(agent.act(frame).action)))
    assert json.loads((unbroken / "results.json").read_bytes())["recorded_episodes"]

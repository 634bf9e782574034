"""Slots, columns and runs go by their names."""

import json
import shutil
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
import torch

import composer
from composer import explain
from composer.envs.catalogue import environments
from composer.runtime.agent import Agent
from composer.serving.session import Session
from composer.system.errors import InputError
from composer.trace.trace import Intervention, Trace

STORED = Path(__file__).parent / "stored"
FRAME = {
    "images": {"static": np.random.default_rng(0).integers(255, size=(64, 64, 3), dtype=np.uint8)},
    "state": np.zeros(15),
    "instruction": "go",
}


@pytest.fixture
def slot_names():
    """Indices into "robot", "cup" and "plate". A test may change them between steps."""
    return torch.tensor([[1, 0, 1, -1]])


@pytest.fixture
def naming(make_policy, stub_text, slot_names, monkeypatch):
    settings = "world.kind=slot_attention world.slots=4 selector.k=2 selector.empty=false"
    policy, _ = make_policy(
        *settings.split(),
        "execution.execute=1",
        sizes={"static": (64, 64)},
        names=["robot", "cup", "plate"],
    )
    monkeypatch.setattr(policy.vision.world_model.extractor, "names", lambda _: slot_names)
    return Agent(policy, stub_text)


@pytest.mark.parametrize("keys", [["cup"], "cup", [0, "2"], np.array([2, 0])])
def test_a_name_drops_every_slot_that_bears_it_as_their_numbers_do(naming, keys):
    step = naming.act(FRAME, drop_slots=keys)
    assert step.dropped_slots == (0, 2) and sorted(step.slots) == [1, 3]


def test_a_dropped_slot_stays_dropped_when_it_loses_its_name(naming, slot_names):
    trace, without_cups = Trace(naming, {}), Intervention(drop_slots=("cup",))
    trace.act(FRAME, without_cups)
    slot_names[0, 0] = -1
    trace.act(FRAME, without_cups)
    trace.act(FRAME, Intervention())
    assert [line["dropped_slots"] for line in trace.lines()] == [[0, 2], [0, 2], []]


def test_the_server_drops_slots_by_name(naming):
    message = {"observation/static": FRAME["images"]["static"], "observation/state": np.zeros(15)}
    reply = Session(naming).answer(message | {"prompt": "go", "drop_slots": ["cup"]})
    assert sorted(reply["trace"]["slots"]) == [1, 3]


def test_an_unknown_name_is_refused_with_those_on_offer(naming):
    with pytest.raises(InputError, match=r"No slot is named 'mug'.*: cup, plate, robot\."):
        naming.act(FRAME, drop_slots=["mug"])


def test_the_command_drops_a_name_and_refuses_one_that_the_episode_lacks(
    naming, monkeypatch, tmp_path
):
    def play(intervention):
        naming.reset()
        trace = Trace(naming, {"success": True})
        trace.act(FRAME, intervention)
        return trace

    monkeypatch.setattr(
        "composer.policy.weights.load_policy", lambda *_: (naming.policy, naming.text)
    )
    monkeypatch.setattr(explain, "_player", lambda *_: nullcontext((0, play)))
    run = str(STORED / "format-3")
    both = composer.explain_episode(run, drop_slots=["cup"], device="cpu")
    assert both.changes == "From step 0: drop “cup”"
    assert "robot #1" in str(both) and sorted(both.intervention.steps[0].slots) == [1, 3]
    with pytest.raises(InputError, match=r"'plate' in this episode.*: cup, robot\."):
        explain.main([run, "--drop-slot", "plate", "--device", "cpu", "--out", str(tmp_path)])


def test_every_built_in_world_names_its_columns():
    unnamed = [n for n, e in environments().items() if not (e.state_names and e.action_names)]
    assert unnamed == ["mapped"]


def test_a_stored_policy_gets_its_runs_name_and_the_names_of_its_worlds_columns(tmp_path):
    folder = shutil.copytree(STORED / "format-1/policy", tmp_path / "first/policy")
    config = json.loads((folder / "policy.json").read_text())
    config["spec"]["simulator"] = "composer/PushT-v0"
    (folder / "policy.json").write_text(json.dumps(config))
    policy = composer.load(folder).policy
    assert policy.run_name == "first" and policy.spec.action_names == ["target_x", "target_y"]
    assert policy.spec.state_names == []  # It has three columns, and Push-T's state has two.

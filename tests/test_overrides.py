"""An override that would not change a trained policy is refused, and the others take effect."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from lerobot_files import edit_info, write_v3
from miniatures import dots

import composer
from composer import evaluate, explain, export, serve
from composer.recipe.loader import load_recipe
from composer.runtime.agent import Agent
from composer.serving.requests import RequestReader
from composer.serving.session import Session, metadata
from composer.system.errors import InputError
from composer.training.setup import set_up


def load(arguments):
    composer.load(arguments[0], overrides=arguments[1:])


@pytest.mark.parametrize(
    ("command", "override", "expected"),
    [
        (load, "evaluation.candidates=8", "own `candidates`"),
        (load, "data.root=other.zarr", "nothing is evaluated"),
        (serve.main, "evaluation.instruction=lift it", "nothing is evaluated"),
        (serve.main, "execution.delay=2", "can state its 'delay'"),
        (export.main, "execution.delay=2", "robot's own program"),
        (explain.main, "evaluation.episodes=3", "only one episode"),
        (explain.main, "evaluation.drop_targets=true", "--drop-slot"),
        (evaluate.main, "evaluation.distractors=3", "no simulator"),
        (evaluate.main, "evaluation.split=tune", "evaluation.env"),
    ],
)
def test_a_key_that_a_command_never_reads_is_refused(unbroken, command, override, expected):
    before = set(unbroken.iterdir())
    with pytest.raises(InputError, match=f"^override '{override}'.* has no effect.*{expected}"):
        command([str(unbroken), override])
    assert set(unbroken.iterdir()) == before


@pytest.fixture
def plain(unbroken, tmp_path):
    """The description of a policy without slots, whose head draws no samples."""
    config = json.loads((unbroken / "policy/policy.json").read_bytes())
    config["model"] |= {"selector": {"kind": "global"}, "head": {"kind": "regression"}}
    (tmp_path / "policy.json").write_text(json.dumps(config))
    return str(tmp_path)


@pytest.mark.parametrize(
    ("command", "overrides", "expected"),
    [
        (load, "execution.noise=0.5", "draws no samples"),
        (serve.main, "execution.noise=0.5", "draws no samples"),
        (evaluate.main, "execution.glance=true", "has no slots"),
        (load, "execution.ensemble=0.1 execution.execute=2", "at every step"),
        (export.main, "execution.ensemble=0.1", "Serve the policy"),
    ],
)
def test_a_key_that_this_policy_has_no_use_for_is_refused(plain, command, overrides, expected):
    with pytest.raises(InputError, match=f"{overrides.split()[-1]}'.* has no effect.*{expected}"):
        command([plain, *overrides.split()])


def test_a_margin_is_refused_for_a_policy_that_was_saved_without_limits():
    with pytest.raises(InputError, match="saved without limits"):
        load([Path(__file__).with_name("stored") / "format-2", "execution.margin=0.01"])


def test_keys_that_the_data_sets_aside_get_a_note(workshop):
    edit_info(write_v3(workshop / "own"), lambda _: {"splits": {"train": "0:2", "val": "2:3"}})
    keys = ["evaluation.split=tune", "evaluation.distractors=3", "data.play=1", "data.held_out=0.5"]
    assert not set_up("tiny.yaml", ["data.held_out=0.5"]).notes
    assert [
        note.split(" will")[0] for note in set_up("tiny.yaml", ["data.root=own", *keys]).notes
    ] == [
        "evaluation.split, evaluation.distractors",
        "data.play",
        "data.held_out",
    ]


def request(frame):
    images = {f"observation/{camera}": image for camera, image in frame["images"].items()}
    return images | {"observation/state": frame["state"], "prompt": frame["instruction"]}


def test_a_served_policy_ensembles_as_one_in_process_does(make_policy, stub_text, plain_env):
    policy, _ = make_policy(
        "selector.kind=global", "head.kind=regression", "execution.ensemble=0.5"
    )
    for weight in policy.head.parameters():
        torch.nn.init.normal_(weight, std=0.1)
    agent, frame = Agent(policy, stub_text), plain_env.reset(seed=0)[0]
    session, actions = Session(agent), []
    assert metadata(agent, RequestReader(policy.spec))["execute"] == 1
    for step, said in enumerate(["go"] * 6 + ["stop"] * 2):
        frame |= {"state": np.full(15, step / 4), "instruction": said}
        actions.append(agent.act(frame).action)
        served = session.answer(request(frame) | {"reset": step == 0})["actions"][0]
        assert served == pytest.approx(actions[-1], abs=1e-6)
        assert np.allclose(served[:6], session.last.plan.chunk[0, :6]) == (step in (0, 6))


@pytest.mark.parametrize("join", [True, False])
def test_a_chunk_that_continues_another_needs_no_noise_setting(unbroken, join):
    agent, chunks = composer.load(unbroken, overrides=[f"execution.join={join}"]), []
    first, second = (request(frame | {"instruction": ""}) for frame in dots(0)[:2])
    for seed in (1, 2):
        (session := Session(agent)).answer(first | {"reset": True})
        session.answer(second | {"executed": 1, "delay": 2, "seed": seed})
        chunks.append(session.last.plan.chunk)
    assert np.array_equal(*chunks) == join


def test_the_default_run_takes_the_manuals_delay(make_policy, stub_text, plain_env):
    policy, recipe = make_policy("execution.delay=2")
    assert recipe.head.horizon == load_recipe("sdp_calvin")[0].head.horizon
    agent, frame = Agent(policy, stub_text), plain_env.reset(seed=0)[0]
    assert [agent.act(frame).planned_at for _ in range(8)] == [0, 0, 0, 0, 2, 2, 4, 4]

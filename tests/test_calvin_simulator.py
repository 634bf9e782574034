"""These need calvin_env. A process holds one simulator at a time, so each test closes its own."""

import json
import subprocess
import sys
from importlib.util import find_spec

import gymnasium
import numpy as np
import pytest

import composer
from composer import evaluate, explain, fit, record
from composer.data.calvin import frame_path
from composer.data.calvin_writer import write_index
from composer.data.dataset import Span
from composer.data.plain_pickle import load_plain
from composer.envs.calvin.env import CalvinEnv
from composer.envs.calvin.likeness import rendering_warnings
from composer.envs.calvin.rules import TASKS
from composer.envs.calvin.sentences import own_wordings

pytestmark = pytest.mark.skipif(not find_spec("calvin_env"), reason="calvin_env is not installed")


def play(env, seed, choose):
    env.reset(seed=seed)
    env.needed, infos, over = (), [], False
    while not over:
        *_, success, timeout, info = env.step(choose())
        infos.append(info)
        over = success or timeout
    return infos


def test_the_expert_gets_through_chains_and_an_idle_robot_has_360_steps():
    with CalvinEnv() as env:
        for seed in range(2):
            infos = play(env, seed, env.expert_action)
            assert infos[-1]["success"] and sum(info["new_task"] for info in infos) == 4
        infos = play(env, 0, lambda: np.eye(7)[6])
    assert len(infos) == 360 and infos[-1]["measures"]["length"] == 0


def test_an_action_of_1_is_2_cm_and_is_left_as_it_was():
    with gymnasium.make("composer/Calvin-v0") as env:
        start, _ = env.reset(seed=0)
        env.step(action := np.array([1, 0, 0, 0, 0, 0, 0.3]))
        for _ in range(4):
            seen, *_ = env.step(np.zeros(7))
        again, _ = env.reset(seed=0)
    assert seen["state"][0] - start["state"][0] == pytest.approx(0.02, abs=0.002)
    assert action.tolist() == [1, 0, 0, 0, 0, 0, 0.3]
    assert seen["state"][14] == -1 and again["state"][14] == 1


def test_a_real_frame_renders_as_it_was_recorded(outside_data):
    real = np.load(outside_data / "calvin/real_frame/episode_0358482.npz")
    with CalvinEnv() as env:
        env.simulator.reset(real["robot_obs"], real["scene_obs"])
        for camera, key in (("static", "rgb_static"), ("wrist", "rgb_gripper")):
            assert np.abs(env.simulator.image(camera) - real[key].astype(int)).mean() < 2


def test_a_policy_can_be_loaded_after_the_simulator():
    program = "import composer, gymnasium; gymnasium.make('composer/Calvin-v0')"
    done = subprocess.run([sys.executable, "-c", f"{program}; import composer.runtime.agent"])
    assert done.returncode == 0


@pytest.fixture(scope="module")
def scripted(tmp_path_factory):
    root = tmp_path_factory.mktemp("calvin") / "scripted"
    record.main(["calvin", "--episodes", "2", "--scenes", "B", "--out", str(root)])
    return root


def test_a_recording_is_in_calvins_layout_with_our_wordings(scripted):
    data = composer.open_dataset(scripted)
    assert len(data) == 2 and "not comparable" in data.description
    assert data[0][0]["images"]["static"].shape == (200, 200, 3) and data.action_repeat == 4
    assert data[0][0]["instruction"] in {text for t in TASKS for text in own_wordings(t, "train")}
    assert list(load_plain(scripted / "training/scene_info.npy")) == ["calvin_scene_B"]
    assert np.load(scripted / "training/episode_0000000.npz")["scene_obs"].shape == (24,)


def test_a_run_is_scored_resumed_and_explained(scripted, tiny, tmp_path, capsys):
    run, fast = tmp_path / "run", ["head.horizon=8", "execution.execute=8"]
    fit.main(["sdp_calvin", f"data.root={scripted}", *tiny, *fast, "--out", str(run)])
    found = json.loads((run / "results.json").read_text())
    assert found["average_length"] == 0 and found["rates"] == [0] * 5
    assert found["renderer"] == "egl" and len(found["simulator_commit"]) == 40
    assert "not CALVIN's" in found["sentences"]

    (run / "results.json").unlink()
    evaluate.main([str(run), "--episodes", "2", "--resume", "--out", str(run)])
    assert "1 episodes are done already" in capsys.readouterr().out
    assert json.loads((run / "results.json").read_text())["episodes"] == 2

    explain.main([str(run), "--episode", "0"])
    every_frame, when_needed = (
        [json.loads(line)["action"] for line in (run / name).read_text().splitlines()]
        for name in ("explain-0/trace.jsonl", "traces/episode_0000.jsonl")
    )
    assert np.allclose(every_frame, when_needed, atol=1e-3)


@pytest.mark.parametrize("darker", [False, True])
def test_a_frame_that_renders_differently_gets_a_warning(outside_data, tmp_path, darker):
    real = dict(np.load(outside_data / "calvin/real_frame/episode_0358482.npz"))
    (split := tmp_path / "validation").mkdir()
    np.savez(frame_path(split, 0), **real | {"rgb_static": real["rgb_static"] // (1 + darker)})
    write_index(split, [Span(range(1))], ["task"], {"environment": "composer/Calvin-v0"})
    assert len(rendering_warnings(str(tmp_path))) == darker

"""LeRobot's own commands drive a mock arm as our loop does. These need LeRobot and the plugin."""

import json
import os
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import arm
import numpy as np
import pytest
from conftest import furnish

import composer

pytest.importorskip("lerobot_policy_composer", reason="LeRobot and the plugin are not installed")
from lerobot.datasets import LeRobotDataset
from mock_arm import JOINTS, START, STEPS, moved

SETTINGS = """
data.root=episodes head.horizon=8 execution.execute=4 stages.finetune=null stages.policy.steps=150
stages.policy.optimizer.lr=1e-2 checkpoint.every_steps=1000 evaluation.episodes=0
execution.check_instruction=false
"""
ROBOT = [
    "--robot.discover_packages_path=mock_arm",
    "--robot.type=mock_arm",
    '--rename_map={"observation.images.webcam": "observation.images.top"}',
    "--return_to_initial_position=false",
    "--play_sounds=false",
    f"--task={arm.SAID[0]}",
]


@pytest.fixture(scope="module")
def run(tmp_path_factory, language_models):
    """A policy with slots and a diffusion head, trained on episodes that LeRobot wrote."""
    with pytest.MonkeyPatch.context() as patch:
        folder = furnish(tmp_path_factory.mktemp("arm"), language_models, patch)
        joints = {"dtype": "float32", "shape": (2,), "names": list(JOINTS)}
        camera = {"dtype": "image", "shape": (36, 48, 3), "names": ["height", "width", "channels"]}
        features = {"observation.state": joints, "action": joints, "observation.images.top": camera}
        dataset = LeRobotDataset.create("local/arm", 30, features, root=folder / "episodes")
        for episode in range(6):
            path = np.float32(arm.sweep(episode))
            for now, then in pairwise(path):
                values = dict(zip(features, (now, then, arm.picture(now)), strict=True))
                dataset.add_frame(values | {"task": arm.SAID[0]})
            dataset.save_episode()
        dataset.finalize()
        return folder / composer.train("tiny.yaml", SETTINGS.split()).folder


def lerobot(command, *words, folder):
    paths = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    variables = {"PYTHONPATH": paths, "HF_HUB_OFFLINE": "1", "HF_LEROBOT_HOME": str(folder)}
    words = [sys.executable, "-m", f"lerobot.scripts.lerobot_{command}", *words]
    words.append("--policy.device=cpu")
    return subprocess.run(
        words, cwd=folder, env=os.environ | variables, capture_output=True, text=True, timeout=300
    )


def our_loop(run, steps, overrides=(), seed=0):
    policy, joints, actions = composer.load(run, overrides=overrides), START, []
    policy.reset(seed)
    for _ in range(steps):
        actions.append(policy.act(arm.seen(joints)).action)
        joints = moved(joints, actions[-1])
    return np.array(actions)


def traces(folder):
    return sorted(folder.glob("outputs/traces/*/*.jsonl"))


def actions_in(trace):
    return np.float32([json.loads(line)["action"] for line in trace.read_text().splitlines()])


def test_rollout_sends_our_loops_actions_under_real_time_chunking(run, tmp_path):
    overrides = ["execution.delay=2"]
    policy = [f"--policy.path={run / 'policy'}", f"--policy.overrides={json.dumps(overrides)}"]
    done = lerobot("rollout", *policy, *ROBOT, "--duration=2", folder=tmp_path)
    assert done.returncode == 0, done.stderr
    sent = np.float32(json.loads((tmp_path / "sent.json").read_bytes()))
    assert len(sent) > 8 and sent[8, 0] > START[0] + 5
    assert np.array_equal(sent, our_loop(run, len(sent), overrides))
    assert not np.array_equal(sent, our_loop(run, len(sent), [*overrides, "execution.join=false"]))
    (trace,) = traces(tmp_path)
    explained = composer.explain_episode(run, trace=trace, device="cpu").trace
    assert np.array_equal([step.action for step in explained.steps], sent)


def test_each_recorded_episode_gets_its_trace(run, tmp_path):
    policy = ["--policy.type=composer", f"--policy.pretrained_path={run}"]
    dataset = "repo_id=local/rollout_arm root=rolled num_episodes=2 episode_time_s=1 reset_time_s=0"
    dataset += " push_to_hub=false video=false"
    options = ["--strategy.type=episodic", *(f"--dataset.{word}" for word in dataset.split())]
    done = lerobot("rollout", *policy, *ROBOT, *options, folder=tmp_path)
    assert done.returncode == 0, done.stderr
    recorded = composer.open_dataset(tmp_path / "rolled")
    assert len(recorded) == len(traces(tmp_path)) == 2
    for episode, trace in zip(recorded, traces(tmp_path), strict=True):
        assert np.array_equal([frame["action"] for frame in episode], actions_in(trace))


def test_eval_runs_a_batch_of_episodes_as_our_loop_does(run, tmp_path):
    env = ["--env.discover_packages_path=mock_arm", "--env.type=mock_arm"]
    batch = ["--eval.n_episodes=2", "--eval.batch_size=2", "--eval.use_async_envs=false"]
    done = lerobot("eval", f"--policy.path={run / 'policy'}", *env, *batch, folder=tmp_path)
    assert done.returncode == 0, done.stderr
    assert len(traces(tmp_path)) == 2
    for seed, trace in enumerate(traces(tmp_path)):
        assert np.array_equal(actions_in(trace), our_loop(run, STEPS, seed=seed))


def test_lerobots_own_chunking_is_refused_before_the_arm_is_connected(run, tmp_path):
    policy = f"--policy.path={run / 'policy'}"
    done = lerobot("rollout", policy, *ROBOT, "--inference.type=rtc", folder=tmp_path)
    assert done.returncode and "execution.delay=3" in done.stderr
    assert not (tmp_path / "sent.json").exists()

"""The verdict without a simulator, on policies whose use of the camera is known."""

import json
from pathlib import Path

import arm
import h5py
import numpy as np
import pytest
import torch

import composer
from composer import fit
from composer.envs.catalogue import open_split
from composer.evaluation.offline import measure_offline
from composer.recipe.data import Data

LEARNING = ["stages.policy.train=[encoder,router,head]", "stages.policy.optimizer.lr=0.01"]


def run(*overrides, steps=2):
    Path("arm.yaml").write_text(arm.RECIPE)
    settings = ["data.held_out=0.25", f"stages.policy.steps={steps}", *LEARNING, *overrides]
    fit.main(["arm.yaml", *settings, "--out", "run"])
    return json.loads(Path("run/results.json").read_bytes())["offline"]


def write_chase():
    """The arm heads for a goal that only the camera shows, and that jumps every 12 steps."""
    rng = np.random.default_rng(0)
    goals = rng.uniform(0, 70, (16, 4, 2)).repeat(12, 1)
    paths = [np.full((16, 2), 35.0)]
    for goal in goals.transpose(1, 0, 2):
        paths.append(paths[-1] + 0.2 * (goal - paths[-1]))
    arm.write("arm.hdf5", np.stack(paths, 1))
    with h5py.File("arm.hdf5", "a") as file:
        for number, episode in enumerate(goals):
            file[f"data/demo_{number}/obs/top_image"][:] = [arm.picture(goal) for goal in episode]


def test_the_baselines_have_their_known_errors(workshop):
    arm.write("arm.hdf5", [arm.sweep(episode) for episode in range(4)])
    offline = run()
    speeds, ahead = np.array([2.0, 1.0]), np.arange(1, 7)
    deviation = arm.sweep(0)[1:].std(0)
    # The last action is the present position, so both fall one step further behind at each step.
    for name in ("hold_still", "repeat_last_action"):
        assert offline["by_step"][name] == pytest.approx(ahead * (speeds / deviation).mean())
        first, second = offline["by_column"][name]
        assert first == pytest.approx(2 * second) and 3 < second < 3.5
    assert len(offline["episodes"]) == 1 and offline["decisions"] == 29
    assert offline["verdict"][0].startswith("The policy has not learned")


def test_holding_still_means_no_speed_where_actions_are_speeds(workshop):
    turns = np.linspace(0, 6, 31)[:, None] + np.arange(4)[:, None, None] + [0, 1]
    arm.write("arm.hdf5", 35 + 30 * np.sin(turns), lambda joints: np.diff(joints, axis=0))
    by_step = run()["by_step"]
    assert by_step["repeat_last_action"][0] < 0.25 and 0.8 < by_step["hold_still"][0] < 1


def test_a_policy_that_looks_is_told_from_the_same_one_blinded(workshop, capsys):
    write_chase()
    offline = run("data.judge_cameras=false", steps=300)
    learned, cameras = offline["verdict"]
    assert learned.startswith("The policy has learned")
    assert cameras.startswith("The policy uses its cameras")
    assert offline["error"]["other_episodes_images"] > 1.5 * offline["error"]["policy"]
    assert cameras in " ".join(capsys.readouterr().out.split())
    assert "The policy uses its cameras" in Path("run/report.html").read_text()

    blinded = composer.load("run")
    torch.nn.init.zeros_(next(blinded.policy.vision.encoder.parameters()))
    offline = measure_offline(blinded, open_split("arm.hdf5", Data(held_out=0.25)), seed=0)
    assert offline["verdict"][1].startswith("The policy is blind")


def test_data_that_the_state_explains_cannot_show_that_a_camera_is_used(workshop):
    arm.write("arm.hdf5", [arm.sweep(0)] * 8)
    learned, cameras = run(steps=150)["verdict"]
    assert learned.startswith("The policy has learned")
    assert cameras.startswith("This data cannot tell whether the policy uses its cameras")


def test_without_a_camera_only_learning_is_judged(workshop):
    arm.write("arm.hdf5", [arm.sweep(episode) for episode in range(4)], draw=None)
    offline = run()
    assert list(offline["error"]) == ["policy", "hold_still", "repeat_last_action"]
    assert len(offline["verdict"]) == 1


def test_without_held_out_episodes_there_is_no_verdict(workshop):
    arm.write("arm.hdf5", [arm.sweep(0)])
    offline = run()
    assert offline["error"] is None and "No episode was held out" in offline["verdict"][0]

"""Learning from rewards: played episodes, recorded tries, and the faults of either."""

import json
import shutil
from functools import partial
from pathlib import Path

import gymnasium
import h5py
import numpy as np
import pytest
import torch
from lerobot_files import ROWS, edit_info, edit_rows, write_v3
from miniatures import dots
from safetensors.torch import load_file

import composer
from composer import fit
from composer.data.dataset import Frame
from composer.data.hdf5_writer import write_demonstrations
from composer.envs.catalogue import open_split
from composer.recipe.data import Data
from composer.recipe.loader import load_recipe
from composer.system.errors import InputError
from composer.training.rewards.experience import advantages, discounted
from composer.training.rewards.module import RewardModule
from composer.training.rewards.recorded import RecordedTries
from composer.training.rewards.together import together
from composer.training.setup import set_up
from perception.egocentric import Egocentric

SHORT = {
    "stages.reward.episodes": 60,
    "stages.reward.steps": 60,
    "stages.reward.batch_size": 16,
    "stages.reward.exploration": 0.5,
    "stages.reward.optimizer.lr": 0.01,
    "checkpoint": {"every_steps": 20, "best_of": 1, "episodes": 8},
    "evaluation.episodes": 4,
    "evaluation.pictures": 0,
    "hardware.precision": "fp32",
}


def improve(init, *more, out="on", **options):
    world = {"id": "corridor:Corridor-v0", "options": options}
    keys = {text.partition("=")[0] for text in more}
    settings = {k: v for k, v in (SHORT | {"evaluation.env": world}).items() if k not in keys}
    typed = [f"{key}={json.dumps(value)}" for key, value in settings.items()]
    fit.main(["improve", f"init={init}", *typed, *more, "--out", out, "--resume"])
    return json.loads(Path(out, "results.json").read_bytes())


def weights(run):
    return load_file(Path(run, "policy/policy.safetensors"))


def first_action(run):
    return composer.load(run).act(dots(0)[0] | {"instruction": ""}).action[1]


@pytest.mark.parametrize("seed", range(3))
def test_a_critic_that_is_right_leaves_no_advantage(seed):
    rewards = np.random.default_rng(seed).normal(size=9)
    returns = discounted(rewards, 0.9)
    assert returns[0] == pytest.approx(rewards @ 0.9 ** np.arange(9), abs=1e-5)
    np.testing.assert_allclose(advantages(rewards, returns, 0.9, 0.5), 0, atol=1e-5)
    np.testing.assert_allclose(advantages(rewards, 0 * rewards, 0.9, 0.5), returns, atol=1e-5)


@pytest.mark.parametrize(("head", "q"), [("diffusion", 0), ("flow", 0), ("act", 0), ("flow", 1)])
def test_every_head_learns_to_succeed_where_it_always_failed(workshop, head, q):
    fit.main(["tiny.yaml", f"head.kind={head}", "stages.policy.steps=40", "--out", "old"])
    longer = (
        "stages.reward.episodes=160",
        "stages.reward.steps=160",
        "stages.reward.reward=environment",
        f"stages.reward.losses.action_value={q}",
    )
    results = improve("old", *longer)
    before, after = (entry["success"] for entry in results["checkpoint"]["tried"])
    assert before <= 0.25 and after >= 0.75 and results["checkpoint"]["step"] == 160
    old, new = weights("old"), weights("on")
    assert all(torch.equal(old[name], new[name]) for name in old if "world_model" in name)
    assert composer.load("on", overrides=["execution.execute=1"]).policy.critic
    table = composer.load_traces("on")
    assert table["value"].min() > 1.5 and table["reward"].mean() > 1.5


def test_the_given_policy_is_kept_if_the_new_one_is_worse(unbroken, workshop, monkeypatch):
    monkeypatch.setattr("composer.training.rewards.experience.TEMPERATURE", -0.5)
    results = improve(unbroken, "stages.reward.reward=environment", goal=0.1)
    before, after = (entry["success"] for entry in results["checkpoint"]["tried"])
    assert after < before and results["checkpoint"]["step"] == 0
    torch.testing.assert_close(weights("on"), weights(unbroken), atol=0, rtol=0)


def test_a_stopped_run_and_one_in_two_processes_end_with_the_same_weights(
    unbroken, workshop, monkeypatch
):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=":")
    improve(unbroken, out="whole", goal=1)
    step = RewardModule.training_step
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(
            RewardModule, "training_step", lambda m, b: 1 / (m.global_step - 45) and step(m, b)
        )
        improve(unbroken, goal=1)
    improve(unbroken, "evaluation.workers=2", "evaluation.episodes=0", goal=1)
    torch.testing.assert_close(weights("on"), weights("whole"), atol=0, rtol=0)
    assert [path.suffix for path in Path("on/checkpoints").iterdir()] == [".ckpt"]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"fault": "nan", "after": 30, "goal": 1}, "the reward at step 0 is nan"),
        ({"fault": "bug", "after": 30, "goal": 1}, "it failed with KeyError"),
        ({"goal": 99}, "none of 60 episodes earned a reward"),
    ],
)
def test_a_fault_is_named_with_the_last_good_checkpoint(unbroken, workshop, options, said):
    reward = "environment" if "fault" in options else "success"
    with pytest.raises(InputError, match=said) as raised:
        improve(unbroken, f"stages.reward.reward={reward}", **options)
    (kept,) = Path("on/checkpoints").glob("*.ckpt")
    assert kept.name in str(raised.value)


def test_a_process_that_dies_is_named_with_the_last_good_checkpoint(
    unbroken, workshop, monkeypatch
):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=":")
    with pytest.raises(InputError, match="crashed or was killed") as raised:
        improve(unbroken, "evaluation.workers=2", fault="exit", after=25, goal=1)
    (kept,) = Path("on/checkpoints").glob("*.ckpt")
    assert kept.name in str(raised.value)


def test_episodes_that_share_batches_act_as_they_do_alone(unbroken):
    agent, found = composer.load(unbroken), {}

    def job(number, own):
        own.reset(number)
        frames = dots(number)[: 3 + 2 * number]
        found[number] = [own.act(frame | {"instruction": ""}).action for frame in frames]

    together(agent, [partial(job, number) for number in range(3)])
    assert not torch.is_inference_mode_enabled()
    shared = dict(found)
    for number in range(3):
        job(number, agent)
        np.testing.assert_allclose(shared[number], found[number], atol=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_the_robot_is_found_among_objects_in_any_order(seed):
    torch.manual_seed(seed)
    state, place = torch.rand(200, 3) - 0.5, torch.randn(3, 2) / 2
    slots = torch.cat([torch.rand(200, 5, 2) - 0.5, torch.rand(5, 6).expand(200, -1, -1)], -1)
    slots[:, 0, :2], slots[:, 1, :2] = state @ place + 0.1, 0.3  # The second never moves.
    shuffled = slots.take_along_dim(torch.rand(200, 5, 1).argsort(1), 1)
    (egocentric := Egocentric(3)).fit(shuffled, state)
    torch.testing.assert_close(
        egocentric(slots, state)[:, 0, :2], torch.zeros(200, 2), atol=1e-4, rtol=0
    )


def write_tries(field, marks):
    """In half of the tries the robot pushed hard, and `marks` is stored with those."""

    def frames(number):
        push = np.float32([0, 3 * (number % 2)])
        return [Frame(f, action=push) for f in dots(number // 2 % 4)]

    write_demonstrations(Path("tries.hdf5"), {}, [("", frames(number)) for number in range(20)])
    with h5py.File("tries.hdf5", "a") as file:
        for number in range(20):
            file[f"data/demo_{number}/{field}"] = np.array(marks) * (number % 2)


@pytest.mark.parametrize(
    ("field", "marks"), [("rewards", [0] * 7 + [1]), ("intervention", [1] * 8)]
)
def test_recorded_successes_and_corrections_are_imitated(unbroken, workshop, field, marks):
    write_tries(field, marks)
    results = improve(unbroken, "data.root=tries.hdf5", "evaluation.env=null", "checkpoint={}")
    assert results["training"]["reward"][-1]["episodes"] == 20
    assert first_action(unbroken) < 2 < first_action("on")


def test_tries_without_marks_and_a_policy_without_a_world_are_refused(unbroken, workshop):
    with pytest.raises(InputError, match="does not say how its episodes went"):
        set_up("improve", [f"init={unbroken}", "data.root=dots.zarr"])
    with pytest.raises(InputError, match="no simulator to play episodes in"):
        set_up("improve", [f"init={unbroken}"])
    with pytest.raises(InputError, match="Add init=RUN"):
        set_up("improve")


def test_the_world_is_that_of_the_run(unbroken, workshop):
    improve(unbroken, goal=1)
    assert set_up("improve", ["init=on"]).recipe.evaluation.env.options == {"goal": 1}
    shutil.copytree("on/policy", "alone")
    with pytest.raises(InputError, match="no simulator"):
        set_up("improve", ["init=alone"])


def test_a_straight_chase_hits_an_obstacle_and_distractors_change_no_start():
    with (
        gymnasium.make("composer/Pursuit-v0") as env,
        gymnasium.make("composer/Pursuit-v0", distractors=0) as bare,
    ):
        for seed in range(5):
            (seen, _), (alone, _) = env.reset(seed=seed), bare.reset(seed=seed)
            world, is_over = env.unwrapped, False
            np.testing.assert_array_equal(seen["state"], alone["state"])
            np.testing.assert_array_equal(world.obstacles, bare.unwrapped.obstacles)
            assert len(world.segmentation()) == 3 + len(bare.unwrapped.segmentation())
            while not is_over:
                _, reward, is_over, _, info = env.step((world.movers[0] - world.agent) / world.gap)
            assert info["measures"]["hit"] and not info["success"] and reward < -0.8


@pytest.mark.parametrize("selector", ["topk", "global"])
def test_pursuit_runs_from_random_play_to_traces_with_values(workshop, selector):
    short = (
        "data.demonstrations=4 stages.world.steps=2 stages.reward.episodes=3 stages.reward.steps=3"
    )
    short += " evaluation.episodes=1 evaluation.pictures=0 text.clip=clip text.words=words"
    run = composer.train("pursuit", [*short.split(), f"selector.kind={selector}"], "chase")
    assert run.results["training"]["reward"][-1]["episodes"] == 3
    assert composer.load_traces("chase")[["reward", "value"]].notna().all(axis=None)


def test_lerobots_flags_are_read_by_episode(tmp_path):
    write_v3(tmp_path, lengths=[3, 2, 2])
    flag = {"dtype": "bool", "shape": [1], "names": None}
    edit_info(
        tmp_path,
        lambda i: {"features": i["features"] | {"next.success": flag, "intervention": flag}},
    )

    def flagged(row):
        is_last = row["episode_index"] == 2
        return row | {
            "next.success": [is_last],
            "intervention": is_last and row["frame_index"] == 1,
        }

    edit_rows(tmp_path / ROWS, lambda rows: [*map(flagged, rows)])
    data = open_split(str(tmp_path), Data(episodes=["not 1"]))
    tries = RecordedTries(data, load_recipe("improve", ["init=any"])[0].stages["reward"])
    marks = [[np.asarray(part).tolist() for part in tries.marked(episode)] for episode in data]
    assert marks == [[[0, 0, 0], [False] * 3, False], [[0, 1], [False, True], True]]

"""Environments that are not ours: any by a mapping, Meta-World and LIBERO."""

import json
import sys
from importlib.util import find_spec
from unittest.mock import MagicMock

import gymnasium
import h5py
import numpy as np
import pytest

import composer
from composer import evaluate, record
from composer.data.replay_buffer import write_replay_buffer
from composer.envs import libero
from composer.envs.mapped import Mapped
from composer.envs.metaworld.definition import MetaWorld50
from composer.envs.metaworld.tasks import mt50, tiers
from composer.evaluation.episodes import episode_seed
from composer.policy.spec import Spec
from composer.recipe.evaluation import Evaluation, GymMapping
from composer.system.errors import InputError


class Line(gymnasium.Env):
    """Its observation ends with a secret. It is done at 2, and says so in its own way."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 1}  # noqa: RUF012
    action_space = gymnasium.spaces.Box(-1, 1, (1,))
    observation_space = gymnasium.spaces.Box(-9, 9, (2,), np.float64)

    def __init__(self, render_mode=None, secret=0):
        self.render_mode, self.secret = render_mode, secret

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = 0.0
        return np.array([self.x, self.secret]), {}

    def step(self, action):
        self.x += action[0]
        return np.array([self.x, self.secret]), 0.0, False, False, {"goal": {"met": self.x >= 2}}

    def render(self):
        return np.zeros((4, 4, 3), np.uint8)


gymnasium.register("Line-v0", Line)
SPEC = Spec(
    cameras={"top": (4, 4)}, state=1, action=1, skills=["a"], sentence_width=1, word_width=1
)
LINE = {
    "id": "Line-v0",
    "options": {"secret": 7},
    "images": {"top": "render"},
    "state": [""],
    "state_columns": [0],
    "success": "goal.met",
    "steps": 3,
}


def play(push, **changes):
    with Mapped().make(SPEC, Evaluation(env=GymMapping(**LINE | changes))) as env:
        steps, _ = [], env.reset(seed=0)
        while not steps or not any(steps[-1][2:4]):
            steps.append(env.step(np.array([push])))
    return steps


def test_a_mapping_picks_clips_and_keeps_the_time_limit():
    steps = play(5.0)
    assert [step[0]["state"].tolist() for step in steps] == [[1], [2]] and steps[-1][4]["success"]
    assert [step[4]["success"] for step in play(0.0)] == [False] * 3


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"id": "Lime-v0"}, "env.id"),
        ({"options": {"secert": 1}}, "secert"),
        ({"images": {"tpo": "render"}}, "Did you mean 'top'"),
        ({"success": "success"}, "env.success.*goal"),
        ({"state_columns": None}, "'state' must be 1"),
    ],
)
def test_a_wrong_mapping_is_named(changes, message):
    with pytest.raises(InputError, match=message):
        play(1.0, **changes)


def test_a_mapped_evaluation_equals_the_built_in_one(trained, tmp_path):
    mapping = "evaluation.env={id: composer/Tabletop-v1, options: {split: tune}}"
    settings = [mapping, "evaluation.split=exam", "evaluation.pictures=0"]
    evaluate.main([str(trained), *settings, "--episodes", "3", "--out", str(tmp_path / "out")])
    mapped, own = (
        json.loads((p / "results.json").read_text()) for p in (tmp_path / "out", trained)
    )
    for ours, theirs in zip(mapped["per_episode"], own["per_episode"], strict=False):
        assert (ours["steps"], ours["success"]) == (theirs["steps"], theirs["success"])


@pytest.mark.skipif(not find_spec("metaworld"), reason="metaworld is not installed")
def test_a_meta_world_recording_shows_its_goal_and_hides_its_poses(tmp_path):
    record.main(["metaworld", "--episodes", "1", "--out", str(tmp_path / "data")])
    data = composer.open_dataset(tmp_path / "data")
    frame = data[0][0]
    assert frame["state"].shape == frame["action"].shape == (4,) and frame["instruction"]
    with gymnasium.make(data.simulator) as env:
        starts = [env.reset(seed=seed) for seed in (0, 10, 0)]
        assert data.fps == pytest.approx(1 / env.unwrapped.simulator.dt)
    assert (data.state_names[3], data.action_names[0]) == ("gripper_opening", "delta_x")
    one, other, again = (seen["images"]["static"] for seen, _ in starts)
    assert {info["task"] for _, info in starts} == {"reach-v3"}
    assert np.array_equal(one, again) and not np.array_equal(one, other)
    assert one.shape == frame["images"]["static"].shape


def test_libero_keeps_its_stored_starts_for_seed_0_and_draws_others_evenly(monkeypatch):
    package, suite = MagicMock(), MagicMock()
    for name in ("libero", "libero.libero", "libero.libero.envs"):
        monkeypatch.setitem(sys.modules, name, package)
    suite.get_task.side_effect, suite.get_task_init_states.return_value = int, range(50)
    monkeypatch.setattr(libero.Libero, "require_installed", lambda _: None)
    monkeypatch.setattr(libero, "_tasks_named", lambda _: [(suite, task) for task in range(3)])
    monkeypatch.setattr(libero.LiberoEnv, "_observe", lambda env, *_: env.task)
    env, simulator = libero.LiberoEnv(), package.OffScreenRenderEnv.return_value
    simulator.step.return_value = [{}]
    for seed in range(3):
        tasks = [env.reset(seed=episode_seed(Evaluation(seed=seed), n)) for n in range(6)]
        assert tasks == [0, 1, 2] * 2
    assert [call.args[0] for call in simulator.set_init_state.call_args_list] == [0, 0, 0, 1, 1, 1]
    assert len({call.args[0] for call in simulator.seed.call_args_list}) == 18


def test_liberos_and_push_ts_files_get_their_rates_and_column_names(tmp_path):
    with h5py.File(tmp_path / "task_demo.hdf5", "w") as file:
        file.create_group("data").attrs["bddl_file_name"] = "task.bddl"
        for name, width in {"actions": 7, "obs/ee_states": 6, "obs/gripper_states": 2}.items():
            file[f"data/demo_0/{name}"] = np.zeros((2, width))
        file["data/demo_0/obs/agentview_rgb"] = np.zeros((2, 8, 8, 3), np.uint8)
    data = composer.open_dataset(tmp_path / "task_demo.hdf5")
    assert (data.fps, data.state_names[7], data.action_names[6]) == (20, "finger_2", "gripper")
    assert "finger_2" not in composer.open_dataset(data.root, ["ee_states"]).state_names

    frame = {"images": {"img": np.zeros((96, 96, 3), np.uint8)}, "action": np.zeros(2)}
    write_replay_buffer(tmp_path / "push.zarr", [[frame | {"state": np.full(5, 200.0)}] * 2], {})
    data = composer.open_dataset(tmp_path / "push.zarr")
    assert (data.fps, data.state_names, data.action_names[0]) == (10, ("x", "y"), "target_x")


@pytest.mark.skipif(not find_spec("libero"), reason="LIBERO is not installed")
def test_libero_is_seen_the_same_way_up_as_its_files_are_read(tmp_path):
    with gymnasium.make("composer/Libero-v0", tasks=["libero_spatial"]) as env:
        seen, info = env.reset(seed=0)
        raw = env.unwrapped.simulator.env._get_observations()
        assert not env.step(np.zeros(7))[2]
    with h5py.File(tmp_path / "demo.hdf5", "w") as file:
        file.create_group("data").attrs["bddl_file_name"] = f"libero_spatial/{info['task']}.bddl"
        file["data/demo_0/actions"] = np.zeros((1, 7))
        for name, value in {
            "agentview_rgb": raw["agentview_image"],
            "eye_in_hand_rgb": raw["robot0_eye_in_hand_image"],
            "ee_states": seen["state"][:6],
            "gripper_states": raw["robot0_gripper_qpos"],
        }.items():
            file[f"data/demo_0/obs/{name}"] = value[None]
    frame = composer.open_dataset(tmp_path)[0][0]
    assert all(np.array_equal(frame["images"][c], image) for c, image in seen["images"].items())
    assert np.array_equal(frame["state"], seen["state"])


@pytest.mark.skipif(not find_spec("metaworld"), reason="metaworld is not installed")
def test_an_mt50_recording_replays_at_its_action_repeat(tmp_path, monkeypatch):
    from composer.envs.metaworld import recorder

    monkeypatch.setattr(recorder, "KNOCK", np.zeros(4))
    spec, task = gymnasium.spec("composer/MetaWorld50-v0"), "reach-v3"
    recorder._record_task(spec, tmp_path, 0, 4, (task, range(1)))
    data = composer.open_dataset(tmp_path)
    assert (data.simulator, data.action_repeat, data.fps) == (spec.id, 4, 20)
    with gymnasium.make(spec, split="train", disable_env_checker=True) as env:
        seed = int(np.random.default_rng([0, 0]).integers(2**63))
        seen, info = env.reset(seed=seed, options={"task": task})
        np.testing.assert_array_equal(seen["images"]["static"], data[0][0]["images"]["static"])
        masks = env.unwrapped.segmentation()
        assert all(10 < masks[name].sum() < 200 for name in info["targets"])
        env.unwrapped.needed = ()
        actions = np.repeat([frame["action"] for frame in data[0]], 4, 0)
        assert any(env.step(action)[4]["success"] for action in actions)


def test_mt50_is_scored_by_tiers_and_keeps_its_test_sentences_from_training():
    assert [len(tasks) for tasks in tiers().values()] == [28, 11, 6, 5]
    trained = {said for sentences in mt50().values() for said in sentences[:-2]}
    assert not trained & {said for sentences in mt50().values() for said in sentences[-2:]}
    outcomes = [{"task": task, "success": task in tiers()["easy"]} for task in mt50()]
    assert MetaWorld50().score(outcomes)["tier_mean"] == 0.25
    assert not MetaWorld50().score(outcomes[1:])

import re

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env

import composer
from composer import record
from composer.data.calvin import ACTION_UNITS
from composer.envs.tabletop.distractors import LOOKS
from composer.envs.tabletop.realistic import arm, distractors
from composer.envs.tabletop.tasks import KINDS, TASKS, Judge
from composer.envs.tabletop.wordings import wordings
from composer.recipe.loader import load_recipe
from skills.vocabulary import label_chunks

IDLE = np.array([0, 0, 0, 0, 0, 0, 1.0])


@pytest.fixture(scope="module")
def env(plain_env):
    return plain_env


def play(env, seed, choose, **options):
    env.reset(seed=seed, options=options)
    steps, over = 0, False
    while not over:
        _, _, terminated, truncated, info = env.step(choose())
        steps, over = steps + 1, terminated or truncated
    return info["success"], steps


def test_it_is_a_proper_gymnasium_environment(env):
    check_env(env.unwrapped, skip_render_check=True)


def test_the_expert_succeeds(env):
    wins = [play(env, seed, env.unwrapped.expert_action)[0] for seed in range(150)]
    assert np.mean(wins) >= 0.98


@pytest.mark.parametrize("kind", KINDS)
def test_an_idle_robot_fails_at_the_step_limit(env, kind):
    assert play(env, 0, lambda: IDLE, task=kind, distractors=5) == (False, 120)


def test_nothing_is_solved_at_reset(env):
    for seed in range(50):
        env.reset(seed=seed)
        assert not any(Judge(env.unwrapped.simulator, task).success() for task in TASKS)


def test_the_scene_does_not_reveal_the_task(env):
    first, *others = (env.reset(seed=3, options={"task": task.name})[0] for task in TASKS)
    for other in others:
        assert np.array_equal(other["images"]["static"], first["images"]["static"])
        assert np.array_equal(other["state"], first["state"])


@pytest.mark.parametrize("version", [0, 1])
def test_no_sentence_serves_two_tasks_or_two_splits(version):
    sentences = [
        text for task in TASKS for split in LOOKS for text in wordings(task, split, version)
    ]
    assert len(sentences) == len(set(sentences))


def test_no_distractor_and_no_start_belongs_to_two_splits(env):
    for trait in ("shapes", "colours"):
        everything = [item for looks in LOOKS.values() for item in getattr(looks, trait)]
        assert len(everything) == len(set(everything))
    with gymnasium.make("composer/Tabletop-v0", split="train") as training:
        assert not np.allclose(training.reset(seed=1)[0]["state"], env.reset(seed=1)[0]["state"])


def test_the_default_is_the_test_split():
    with gymnasium.make("composer/Tabletop-v0") as exam:
        observation, _ = exam.reset(seed=0)
        assert observation["instruction"] in wordings(exam.unwrapped.task, "exam")


def test_distractors_move_and_masks_name_every_object(env):
    env.reset(seed=2, options={"distractors": 5})
    before = env.unwrapped.segmentation()
    for _ in range(10):
        env.step(IDLE)
    after = env.unwrapped.segmentation()
    assert {target for task in TASKS for target in task.targets} <= before.keys()
    assert all(mask.any() for mask in before.values())
    assert sum(mask.astype(int) for mask in before.values()).max() == 1
    assert all((before[f"distractor {n}"] != after[f"distractor {n}"]).any() for n in range(5))


@pytest.mark.parametrize("change", ["texture", "lighting", "camera"])
def test_a_visual_change_alters_the_image_and_nothing_else(env, change):
    plain, _ = env.reset(seed=4)
    with gymnasium.make("composer/Tabletop-v0", split="tune", **{change: True}) as changed:
        seen, _ = changed.reset(seed=4)
    assert np.abs(seen["images"]["static"].astype(int) - plain["images"]["static"]).mean() > 2
    assert np.array_equal(seen["state"], plain["state"])


def test_an_action_of_one_moves_two_centimetres_and_is_left_unchanged(env):
    before, _ = env.reset(seed=0)
    action = np.array([1.0, 0, 0, 0, 0, 0, 1])
    after, *_ = env.step(action)
    assert after["state"][0] - before["state"][0] == pytest.approx(0.02, abs=0.003)
    assert action[0] == 1


@pytest.mark.parametrize("options", [{"task": "lfit"}, {"distractors": 6}])
def test_a_wrong_option_is_refused(env, options):
    with pytest.raises(ValueError, match=r"Did you mean 'lift'|0 to 5"):
        env.reset(options=options)


def test_recordings_pair_each_action_with_the_frame_before_it(recording):
    errors = []
    for episode in composer.open_dataset(recording):
        states, actions = (np.array([f[key] for f in episode]) for key in ("state", "action"))
        moved = np.diff(states[:, :3], axis=0) / ACTION_UNITS[:3]
        errors += list(np.abs(moved - actions[:-1, :3]).max(-1))
    assert np.median(errors) < 0.1


def test_the_tasks_need_all_eight_skills(recording):
    skills, used = load_recipe("sdp_calvin")[0].router.skills, set()
    for episode in composer.open_dataset(recording):
        actions = torch.tensor(np.array([frame["action"] for frame in episode]))
        chunks = actions[1:].unfold(0, 4, 1).mT
        valid = torch.ones(chunks.shape[:2], dtype=torch.bool)
        used |= set(label_chunks(skills, chunks, valid, actions[: len(chunks)]).tolist())
    assert used == set(range(8))


def test_closing_one_environment_leaves_anothers_cameras_working(env):
    other = gymnasium.make("composer/Tabletop-v0")
    other.reset(seed=0)
    before, _ = env.reset(seed=0)
    other.close()
    after, _ = env.reset(seed=0)
    assert all(np.array_equal(before["images"][c], after["images"][c]) for c in ("static", "wrist"))


@pytest.fixture(scope="module")
def realistic():
    with gymnasium.make("composer/Tabletop-v1", split="tune") as made:
        yield made


def test_v1_is_a_proper_gymnasium_environment(realistic):
    check_env(realistic.unwrapped, skip_render_check=True)
    images = realistic.reset(seed=0)[0]["images"]
    assert (images["static"].shape, images["wrist"].shape) == ((192, 192, 3), (96, 96, 3))


@pytest.mark.parametrize("kind", KINDS)
def test_the_expert_succeeds_in_v1(realistic, kind, monkeypatch):
    monkeypatch.setattr(realistic.unwrapped, "needed", ())
    assert play(realistic, 0, realistic.unwrapped.expert_action, task=kind, distractors=5)[0]


def test_the_scene_does_not_reveal_the_task_in_v1(realistic):
    test_the_scene_does_not_reveal_the_task(realistic)


def test_the_look_leaves_the_robots_motion_alone(env, realistic):
    states = []
    for either in (env, realistic):
        play(either, 1, either.unwrapped.expert_action, task="stack", distractors=0)
        states.append(either.unwrapped.simulator.robot_obs())
    np.testing.assert_allclose(*states, atol=1e-6)


@pytest.mark.parametrize("split", ["tune", "exam"])
def test_every_held_out_sentence_of_v1_has_a_word_that_training_lacks(split):
    known = set(re.findall(r"\w+", " ".join(s for t in TASKS for s in wordings(t, "train", 1))))
    for task in TASKS:
        for sentence in wordings(task, split, 1):
            assert set(re.findall(r"\w+", sentence)) - known, sentence


def test_no_shape_or_pattern_of_v1_belongs_to_two_splits():
    for traits in (distractors.SHAPES_OF, distractors.PATTERNS_OF):
        everything = [trait for own in traits.values() for trait in own]
        assert len(everything) == len(set(everything))


def test_the_arm_has_a_mask_and_links_of_fixed_length(realistic):
    realistic.reset(seed=2)
    masks = realistic.unwrapped.segmentation()
    assert masks["arm"].any()
    assert sum(mask.astype(int) for mask in masks.values()).max() == 1
    wrist = np.array([-0.2, -0.1, 0.2])
    lengths = np.linalg.norm(arm.elbow_for(wrist) - [arm.SHOULDER, wrist], axis=-1)
    assert lengths == pytest.approx(arm.LINK)


def test_noise_is_new_in_each_frame_and_follows_the_seed(realistic):
    def frames():
        first = realistic.reset(seed=5, options={"distractors": 0})[0]
        return [seen["images"]["static"] for seen in (first, realistic.step(IDLE)[0])]

    first, second = frames()
    assert (first != second).mean() > 0.5
    assert np.array_equal(frames(), [first, second])


def test_the_camera_option_of_v1_moves_it_five_centimetres_and_three_degrees(env):
    nominal = env.unwrapped.simulator.model.camera("static")
    with gymnasium.make("composer/Tabletop-v1", camera=True) as changed:
        for seed in range(5):
            changed.reset(seed=seed)
            camera = changed.unwrapped.simulator.model.camera("static")
            assert np.linalg.norm(camera.pos - nominal.pos) == pytest.approx(0.05)
            assert np.degrees(2 * np.arccos(abs(camera.quat @ nominal.quat))) == pytest.approx(3)


@pytest.mark.parametrize("change", ["texture", "lighting"])
def test_a_visual_change_in_v1_alters_the_image_and_nothing_else(realistic, change):
    usual, _ = realistic.reset(seed=4)
    with gymnasium.make("composer/Tabletop-v1", split="tune", **{change: True}) as changed:
        seen, _ = changed.reset(seed=4)
    assert np.abs(seen["images"]["static"].astype(int) - usual["images"]["static"]).mean() > 10
    assert np.array_equal(seen["state"], usual["state"])


def test_the_task_option_is_the_default_for_resets():
    with gymnasium.make("composer/Tabletop-v1", task="pour") as pouring:
        assert {pouring.reset(seed=seed)[1]["kind"] for seed in range(5)} == {"pour"}
        assert pouring.reset(options={"task": "lift"})[1]["kind"] == "lift"
    with pytest.raises(ValueError, match="Did you mean 'lift'"):
        gymnasium.make("composer/Tabletop-v1", task="lfit")


def test_one_kind_of_task_can_be_recorded_in_v1(tmp_path):
    out = tmp_path / "data"
    record.main(["tabletop-v1", "--episodes", "2", "--task", "press", "--out", str(out)])
    dataset = composer.open_dataset(out)
    assert dataset.simulator == "composer/Tabletop-v1"
    assert all(re.search("button|switch", span.instruction) for span in dataset.spans)
    assert dataset.example()["images"]["static"].shape == (192, 192, 3)


def test_a_recording_has_the_simulators_rate_and_named_columns(recording, plain_env):
    data = composer.open_dataset(recording)
    assert data.fps == plain_env.metadata["render_fps"] == 20
    assert (data.state_names[6], data.action_names[5]) == ("gripper_width", "delta_yaw")

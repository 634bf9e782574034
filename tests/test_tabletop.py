import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env

import composer
from composer.data.calvin import ACTION_UNITS
from composer.envs.tabletop.distractors import LOOKS
from composer.envs.tabletop.tasks import KINDS, TASKS, Judge
from composer.envs.tabletop.wordings import wordings
from composer.recipe.loader import load_recipe
from skills.vocabulary import label_chunks

IDLE = np.array([0, 0, 0, 0, 0, 0, 1.0])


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
        assert not any(Judge(env.unwrapped.world, task).success() for task in TASKS)


def test_the_scene_does_not_reveal_the_task(env):
    first, *others = (env.reset(seed=3, options={"task": task.name})[0] for task in TASKS)
    for other in others:
        assert np.array_equal(other["images"]["static"], first["images"]["static"])
        assert np.array_equal(other["state"], first["state"])


def test_no_sentence_serves_two_tasks_or_two_splits():
    sentences = [text for task in TASKS for split in LOOKS for text in wordings(task, split)]
    assert len(sentences) == len(set(sentences))


def test_no_toy_and_no_start_belongs_to_two_splits(env):
    for trait in ("shapes", "colours"):
        everything = [item for looks in LOOKS.values() for item in getattr(looks, trait)]
        assert len(everything) == len(set(everything))
    with gymnasium.make("composer/Tabletop-v0", split="train") as training:
        assert not np.allclose(training.reset(seed=1)[0]["state"], env.reset(seed=1)[0]["state"])


def test_the_default_is_the_exam():
    with gymnasium.make("composer/Tabletop-v0") as exam:
        observation, _ = exam.reset(seed=0)
        assert observation["instruction"] in wordings(exam.unwrapped.task, "exam")


def test_toys_move_and_masks_name_every_object(env):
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

"""Datasets of other rates and units are brought into line, or refused."""

import numpy as np
import pytest
from lerobot_files import ROWS, code_in, edit_info, edit_rows, write_v3

from composer.data.cache import FrameCache
from composer.data.mirror import Mirrored
from composer.envs.catalogue import open_split
from composer.recipe.data import Data, Mixed
from composer.recipe.stages import Augmentation
from composer.system.errors import InputError
from composer.training.setup import training_data

DEGREES = 180 / np.pi


def path(seconds):
    return np.array([1.5 * np.sin(3 * seconds), 0.4 + np.cos(2 * seconds)])


def recorded(root, fps=30, change=lambda values: values, names=("pan", "lift"), relative=False):
    """Two seconds of one motion. An action is the next state, or the step to it."""

    def row_at(row):
        now, then = (path((row["frame_index"] + ahead) / fps) for ahead in (0, 1))
        state, action = change(now), change(then - relative * now)
        return row | {"observation.state": list(state), "action": list(action)}

    edit_rows(write_v3(root, [2 * fps]) / ROWS, lambda rows: list(map(row_at, rows)))
    named = {k: {"dtype": "float32", "names": names} for k in ("observation.state", "action")}
    edit_info(root, lambda info: {"fps": fps, "features": info["features"] | named})
    return str(root)


def mixed(first, other, **stated):
    settings = Data(mix=[Mixed(root=other, **stated)])
    return training_data(settings, open_split(first, settings))


def assert_alike(mix):
    for kind in ("state", "action"):
        first, other = ([frame[kind] for frame in episode] for episode in mix)
        np.testing.assert_allclose(other, first, atol=1e-6)


@pytest.mark.parametrize(
    ("factors", "said"),
    [([DEGREES, DEGREES], "degrees to radians"), ([0.001, 1], r"[0] are converted (metres to")],
)
def test_the_same_motions_in_other_units_are_converted(tmp_path, factors, said):
    mix = mixed(recorded(tmp_path / "a"), recorded(tmp_path / "b", change=lambda v: v * factors))
    assert_alike(mix)
    assert said in mix.notes[-1]


def test_units_that_are_uncertain_are_refused_until_they_are_stated(tmp_path):
    first, other = recorded(tmp_path / "a"), recorded(tmp_path / "b", change=lambda v: 30 * v)
    with pytest.raises(InputError, match=r"state seems to be in other units.*state_scale"):
        mixed(first, other)
    assert_alike(mixed(first, other, state_scale=[1 / 30], action_scale=[1 / 30] * 2))


def test_a_joint_that_rests_in_one_dataset_is_not_taken_for_another_unit(tmp_path):
    noise = np.random.default_rng(0).normal
    other = recorded(tmp_path / "b", change=lambda values: [values[0], noise(0, 1e-4)])
    assert not mixed(recorded(tmp_path / "a"), other).notes


@pytest.mark.parametrize("name", ["real/droid", "lerobot/v30_video", "calvin/sample"])
def test_other_tasks_of_a_real_robot_are_not_taken_for_other_units(outside_data, name):
    root = str(outside_data / name)
    for number in range(1, 6):
        settings = Data(episodes=[0], mix=[Mixed(root=root, episodes=[number])])
        assert not training_data(settings, open_split(root, settings)).notes


def test_columns_are_matched_by_their_names(tmp_path):
    other = recorded(tmp_path / "b", change=lambda values: values[::-1], names=("lift", "pan"))
    assert_alike(mixed(recorded(tmp_path / "a"), other))


def test_faster_position_targets_are_thinned_to_the_first_datasets_rate(tmp_path):
    mix = mixed(recorded(tmp_path / "a", fps=10), recorded(tmp_path / "b"))
    assert_alike(mix)
    assert [code_in(frame["images"]["top"]) for frame in mix[1]] == list(range(0, 60, 3))
    assert "1 frame in 3" in mix.notes[-1]
    points = {"state": [0, 1], "action": [0, 1], "extent": 1}
    both = Mirrored(mix, Augmentation(mirror="left_right", points=points))
    assert (both.fps, both.state_names, both.action_names) == (10, *[["pan", "lift"]] * 2)


@pytest.mark.parametrize(("first", "other", "relative"), [(30, 10, 0), (20, 30, 0), (10, 30, 1)])
def test_other_rates_are_refused(tmp_path, first, other, relative):
    roots = [recorded(tmp_path / str(fps), fps, relative=relative) for fps in (first, other)]
    with pytest.raises(InputError, match=f"it has {other} frames a second, not {first}"):
        mixed(*roots)


def test_data_that_was_trained_on_is_not_decoded_again_when_it_is_mixed_in(tmp_path):
    new, old = recorded(tmp_path / "a", change=lambda v: v + 0.1), recorded(tmp_path / "b")
    alone = FrameCache(open_split(old, Data()), ["top"])
    both = FrameCache(mixed(new, old), ["top"])
    assert both.entries[1].folder == alone.entries[0].folder
    rows = np.array([[59, 0], [7, 8]])
    assert (both.images("top", 60 + rows) == alone.images("top", rows)).all()
    np.testing.assert_allclose(both.state[:60] - 0.1, both.state[60:], atol=1e-6)

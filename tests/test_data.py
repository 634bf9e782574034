import os
import shutil

import numpy as np
import pytest
import torch
import zarr

import composer
from composer.data.cache import FrameCache
from composer.data.calvin import ANNOTATIONS, frame_path
from composer.data.calvin_writer import write_frame, write_index
from composer.data.dataset import Span
from composer.data.sampler import Sampler
from composer.data.splits import training_part
from composer.policy.normalizer import Normalizer
from composer.recipe.data import Data
from composer.system.errors import InputError

SPANS = [Span(range(2000, 2005), "second"), Span(range(1000, 1003), "first")]


def coded_frame(code):
    image = np.full((4, 4, 3), code % 256, np.uint8)
    images = {"static": image, "wrist": image[:2, :2]}
    return {"images": images, "state": np.full(15, float(code)), "action": np.zeros(7)}


@pytest.fixture
def split(tmp_path):
    """Every value is 1000 x episode + frame. The rows are unsorted, and the ids have a gap."""
    split = tmp_path / "training"
    split.mkdir()
    for span in SPANS:
        for frame_id in span.ids:
            write_frame(split, frame_id, coded_frame(frame_id))
    write_index(split, SPANS, ["b", "a"], {"environment": "composer/Tabletop-v0"})
    return split


def test_an_episode_is_an_annotated_window(split):
    data = composer.open_dataset(split.parent)
    assert [len(episode) for episode in data] == [5, 3]
    assert data[1][2]["instruction"] == "first"
    assert data[1][-1]["state"][0] == 1002
    with pytest.raises(IndexError):
        data[1][3]


def test_windows_hold_one_episode_and_stray_frames_are_never_read(split):
    frame_path(split, 1003).write_bytes(b"a stray file")
    cache = FrameCache(composer.open_dataset(split), ["static"])
    sampler = Sampler(cache.first_rows, cache.lengths, [0])
    windows = sampler.draw(step=0, batch_size=200, length=4)
    rows = np.column_stack([windows.before, windows.rows, sampler.waypoints(windows.episode, 3)])
    codes = cache.state[rows, 0].astype(int)
    assert (codes // 1000 == 2 - windows.episode[:, None]).all()
    assert set(codes[:, 1]) == {*SPANS[0].ids, *SPANS[1].ids}
    assert (windows.valid == (codes[:, 1:5] == codes[:, 1:2] + np.arange(4))).all()
    assert (cache.images("static", rows)[..., 0, 0, 0] == codes % 256).all()


def test_a_thinned_sampler_spreads_its_frames_by_weight_and_skips_pauses():
    sampler = Sampler(np.array([0, 100]), np.array([100, 60]), [0], np.array([1.0, 2.0]))
    thinned = sampler.without(np.arange(110, 120)).thinned(20)
    rows = thinned.every(1).rows[:, 0]
    assert np.abs(rows - [*range(5, 100, 10), 102, 107, *range(122, 160, 5)]).max() <= 1
    assert set(thinned.draw(3, 500, 4).rows[:, 0]) == set(rows)
    assert sampler.thinned(160).every(1).rows[:, 0].tolist() == list(range(160))


def test_the_cache_is_outside_the_dataset_reused_and_never_stale(split, monkeypatch):
    before = sorted(split.rglob("*"))
    FrameCache(composer.open_dataset(split), ["static"])
    assert sorted(split.rglob("*")) == before

    data, reads = composer.open_dataset(split), []
    monkeypatch.setattr(data, "frames", lambda ids: reads.extend(ids) or map(coded_frame, ids))
    FrameCache(data, ["static"])
    assert len(set(reads)) == 1

    write_frame(split, 1001, coded_frame(7))
    assert FrameCache(composer.open_dataset(split), ["static"]).state[1, 0] == 7


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.unlink(),
        lambda path: path.write_bytes(path.read_bytes()[:100]),
        lambda path: write_frame(
            path.parent, 2002, coded_frame(0) | {"state": np.full(15, np.nan)}
        ),
    ],
)
def test_a_bad_frame_is_refused_by_name(split, damage):
    damage(frame_path(split, 2002))
    with pytest.raises(InputError, match="episode_0002002"):
        FrameCache(composer.open_dataset(split), ["static"])


def test_unannotated_play_teaches_only_the_world_model(split):
    for frame_id in range(1003, 1010):
        write_frame(split, frame_id, coded_frame(frame_id))
    np.save(split / "ep_start_end_ids.npy", [[1000, 1009], [2000, 2004]])
    settings = Data(play=1.0)
    cache = FrameCache(training_part(settings, composer.open_dataset(split)), ["static"], settings)
    annotated, everything = (
        set(cache.state[cache.sampler([0], play).draw(0, 500, 1).rows, 0].ravel())
        for play in (False, True)
    )
    assert annotated == {*SPANS[0].ids, *SPANS[1].ids}
    assert everything - annotated == set(range(1003, 1010))


def test_a_pickle_that_would_run_code_is_refused(split, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    np.save(split / ANNOTATIONS, np.array({"language": Trap()}))
    with pytest.raises(InputError, match=r"auto_lang_ann\.npy: not plain data"):
        composer.open_dataset(split)
    assert not (tmp_path / "ran").exists()


def test_a_window_outside_the_streams_is_refused(split):
    np.save(split / "ep_start_end_ids.npy", [[1000, 1002], [2000, 2003]])
    with pytest.raises(InputError, match="frames 2000 to 2004"):
        composer.open_dataset(split)


def test_a_replay_buffer_hides_the_blocks_pose(tmp_path):
    group = zarr.open_group(tmp_path / "push.zarr", mode="w", zarr_format=2)
    steps = np.arange(7, dtype=np.float32)
    group.create_array(
        "data/img", data=np.tile(steps[:, None, None, None], (4, 4, 3)), chunks=(2, 4, 4, 3)
    )
    group.create_array("data/state", data=np.tile(steps[:, None], 5))
    group.create_array("data/action", data=np.tile(steps[:, None], 2))
    group.create_array("meta/episode_ends", data=np.array([3, 7]))
    assert len(composer.open_dataset(tmp_path)[0][0]["state"]) == 5, "Only Push-T's state is cut."
    group.create_array("data/keypoint", data=np.ones((7, 9, 2)))
    group.create_array("data/n_contacts", data=np.ones((7, 1)))
    data = composer.open_dataset(tmp_path)
    frame = data[1][2]
    assert [len(episode) for episode in data] == [3, 4]
    assert frame["state"].tolist() == [5, 5] and frame["instruction"] == ""
    assert frame["images"]["img"].dtype == np.uint8 and (frame["images"]["img"] == 5).all()

    (tmp_path / "push.zarr/data/img/1.0.0.0").unlink()
    with pytest.raises(InputError, match="data/img lacks frames"):
        composer.open_dataset(tmp_path)


def test_a_real_calvin_frame_is_read_exactly(outside_data, tmp_path):
    real = outside_data / "calvin/real_frame/episode_0358482.npz"
    shutil.copytree(
        outside_data / "calvin/sample/training",
        tmp_path / "training",
        copy_function=shutil.copyfile,
    )
    shutil.copyfile(real, tmp_path / "training" / real.name)
    frame, stored = composer.open_dataset(tmp_path)[0][0], np.load(real)
    assert frame.keys() == {"images", "state", "action", "instruction"}
    assert np.array_equal(frame["images"]["static"], stored["rgb_static"])
    assert np.array_equal(frame["images"]["wrist"], stored["rgb_gripper"])
    assert np.array_equal(frame["state"], stored["robot_obs"])
    assert np.array_equal(frame["action"], stored["rel_actions"])


def test_all_of_push_t_is_there(outside_data):
    data = composer.open_dataset(outside_data / "pusht")
    assert (len(data), sum(map(len, data))) == (206, 25650)
    assert data[205][-1]["images"]["img"].shape == (96, 96, 3)


def test_a_constant_column_is_named_and_stays_tame():
    scaling = Normalizer(2)
    assert scaling.fit(np.column_stack([np.full(50, 0.3), np.arange(50)])) == [0]
    value = torch.tensor([0.301, 20])
    assert scaling.normalize(value).abs().max() < 1
    torch.testing.assert_close(scaling.unnormalize(scaling.normalize(value)), value)


def test_one_outlier_does_not_set_the_scale():
    scaling = Normalizer(1)
    scaling.fit(np.append(np.linspace(-2, 2, 500), 1e6)[:, None])
    assert scaling.normalize(torch.tensor([2.0])) == pytest.approx(1, abs=0.02)


def test_an_angle_that_flips_at_pi_stays_continuous():
    scaling = Normalizer(1, {0: 2 * np.pi})
    scaling.fit(np.concatenate([np.linspace(2.6, 3.14, 50), np.linspace(-3.14, -2.6, 50)])[:, None])
    left, right = scaling.normalize(torch.tensor([[3.10], [-3.10]]))
    assert 0 < right - left < 0.2


def test_statistics_are_over_all_frames_and_not_averaged_over_episodes():
    scaling = Normalizer(1)
    scaling.fit(np.repeat([10.0, 50.0], [900, 100])[:, None])
    assert scaling.unnormalize(torch.tensor([[-1.0], [1.0]])).ravel().tolist() == [10, 50]

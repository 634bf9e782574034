import gc
import hashlib
import json
import pickle
import time
import tracemalloc
from pathlib import Path

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from lerobot_files import FPS, ROWS, code_in, edit_rows, write_v3

import composer
from composer import check, fit
from composer.data.cache import FrameCache
from composer.data.dataset import Unreadable
from composer.data.splits import training_part
from composer.envs.catalogue import open_split
from composer.recipe.data import Data, Mixed
from composer.system.errors import InputError
from composer.training.setup import training_data

BRIEF = (
    "world.kind=colour stages.world.steps=2 stages.dynamics.steps=2 "
    "stages.policy.steps=3 stages.policy.batch_size=2 evaluation.pictures=0"
)


@pytest.mark.parametrize("name", ["v30_video", "v30_image", "v21_video"])
def test_frames_are_those_of_lerobots_own_reader(outside_data, name):
    root = outside_data / "lerobot" / name
    data, expected = composer.open_dataset(root), json.loads((root / "expected.json").read_bytes())
    assert [len(episode) for episode in data] == expected["episode_lengths"]
    for known in expected["frames"]:
        episode = data[known["episode_index"]]
        for frame in (episode[known["frame_index"]], list(episode)[known["frame_index"]]):
            assert frame["instruction"] == known["task"]
            assert frame["state"].tolist() == known["observation.state"]
            assert frame["action"].tolist() == known["action"]
            assert list(frame["images"]) == ["front", "wrist"]
            for camera, image in frame["images"].items():
                digest = hashlib.sha1(image.tobytes()).hexdigest()
                assert digest == known[f"observation.images.{camera}"]["sha1_hwc_uint8"]


def test_a_dataset_from_the_wild_trains_and_acts_on_its_own_large_images(
    outside_data, small_text, tmp_path
):
    root, out = outside_data / "lerobot/v20_groot", tmp_path / "run"
    settings = [*BRIEF.split(), *small_text, "data.held_out=0.2", "data.largest_side=64"]
    fit.main(["lerobot", f"data.root={root}", *settings, "--out", str(out)])
    results = json.loads((out / "results.json").read_text())
    assert "validation" in results["note"] and len(results["recorded_episodes"]) == 1
    frame = composer.open_dataset(root)[0][0]
    step = composer.load(out).act(frame)
    assert step.action.shape == (44,) and step.masks.shape[1:] == (256, 256)


def test_late_episodes_of_a_long_video_get_their_own_frames(tmp_path):
    data = composer.open_dataset(write_v3(tmp_path, [600] * 26 + [7] * 24, per_file=26))
    for number, episode in enumerate(data):
        for step in (0, len(episode) - 1):
            assert code_in(episode[step]["images"]["top"]) == 1000 * number + step
    assert [code_in(frame["images"]["top"]) for frame in data[25]] == list(range(25000, 25600))


CLOCKS = {
    "fast": lambda n: n / 33,
    "slow and uneven": lambda n: (1.1 * n + 0.7 * (n % 3 == 1)) / FPS,
    "end of step": lambda n: (n + 1) / FPS,
    "since 1970": lambda n: 1.7e9 + n / FPS,
}


def restamped(root, clock, kept=range(40), renumbered=True):
    """Two episodes in one video, of 40 frames each, of which only the `kept` have a row."""
    write_v3(root, [40, 40])
    edit_rows(
        root / ROWS,
        lambda rows: [
            row | {"timestamp": clock(n), "frame_index": kept.index(n) if renumbered else n}
            for row in rows
            if (n := row["frame_index"]) in kept
        ],
    )
    listing = root / "meta/episodes/chunk-000/file-000.parquet"
    edit_rows(listing, lambda rows: [row | {"length": len(kept)} for row in rows])
    return composer.open_dataset(root)


@pytest.mark.parametrize("clock", CLOCKS)
def test_with_a_frame_for_each_row_the_clock_does_not_matter(tmp_path, clock):
    data = restamped(tmp_path, CLOCKS[clock])
    codes = [code_in(frame["images"]["top"]) for episode in data for frame in episode]
    assert codes == [*range(40), *range(1000, 1040)]
    assert code_in(data[1][37]["images"]["top"]) == 1037
    assert "2 of 2 episodes" in data.notes[0] and "row n gets frame n" in data.notes[0]


@pytest.mark.parametrize("kept", [range(10, 40), range(2, 30), range(0, 40, 2)])
def test_rows_that_were_cut_away_do_not_shift_the_images(tmp_path, kept):
    data = restamped(tmp_path, lambda n: n / FPS, kept)
    assert [code_in(frame["images"]["top"]) - 1000 for frame in data[1]] == list(kept)
    assert "the timestamps decide" in data.notes[0]


@pytest.mark.parametrize("kept", [range(10, 40), [*range(5), *range(20, 35)]])
@pytest.mark.parametrize("clock", CLOCKS)
def test_rows_that_keep_their_frame_index_get_those_frames_by_any_clock(tmp_path, clock, kept):
    data = restamped(tmp_path, CLOCKS[clock], kept, renumbered=False)
    assert [code_in(frame["images"]["top"]) - 1000 for frame in data[1]] == list(kept)


@pytest.mark.parametrize("kept", [range(39), range(10, 40)])
@pytest.mark.parametrize("clock", CLOCKS)
def test_where_neither_order_nor_clock_can_be_trusted_no_wrong_image_is_given(
    tmp_path, clock, kept
):
    with pytest.raises(Unreadable):
        for frame in restamped(tmp_path, CLOCKS[clock], kept)[1]:
            assert code_in(frame["images"]["top"]) == frame["state"][0]


def test_a_real_recording_with_wall_clock_times_is_read_in_order(outside_data, capsys):
    root = outside_data / "real/banana"
    with av.open(root / "videos/chunk-000/observation.images.top/episode_000002.mp4") as file:
        filmed = [frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)]
    assert np.array_equal([f["images"]["top"] for f in composer.open_dataset(root)[2]], filmed)
    check.main([str(root)])
    assert "rows a second. Their videos have one frame for each row" in capsys.readouterr().out


def test_an_episode_is_cut_where_its_instruction_changes(outside_data):
    data = composer.open_dataset(outside_data / "lerobot/v30_video")
    cache = FrameCache(data, ["wrist"])
    assert cache.instructions[3:5] == [data[3][0]["instruction"], "Carry the puck to the goal"]
    assert len(cache.lengths) == 7 and cache.lengths[3:5].sum() == len(data[3])


def test_mixed_datasets_keep_their_sentences_and_are_drawn_by_weight(tmp_path):
    small = write_v3(
        tmp_path / "small",
        [10],
        tasks=["wave"],
        paint=lambda c: np.full((16, 16, 3), 20 * c + 30, "u1"),
    )
    large = write_v3(tmp_path / "large")
    settings = Data(mix=[Mixed(root=str(small), weight=3.0)])
    cache = FrameCache(training_data(settings, composer.open_dataset(large)), ["top"], settings)
    windows = cache.sampler([0]).draw(0, 4000, 1)
    assert cache.instructions == ["left", "right", "left", "wave"]
    assert (windows.episode == 3).mean() == pytest.approx(0.75, abs=0.03)
    assert cache.images("top", windows.rows[:9, 0]).shape == (9, 32, 64, 3)
    assert pickle.loads(pickle.dumps(cache)).state.tolist() == cache.state.tolist()


def test_datasets_of_other_robots_are_not_mixed(tmp_path, outside_data):
    settings = Data(mix=[Mixed(root=str(outside_data / "lerobot/v21_video"))])
    with pytest.raises(InputError, match="no camera 'top'"):
        training_data(settings, composer.open_dataset(write_v3(tmp_path)))


def test_a_split_is_by_episode_and_the_datasets_own_comes_first(tmp_path):
    root, settings = write_v3(tmp_path, [5] * 4), Data(held_out=0.5)

    def split():
        data = open_split(str(root), settings)
        return [
            [s.number for s in part.spans]
            for part in (training_part(settings, data), data.held_out())
        ]

    trained, held = split()
    assert len(held) == 2 and sorted(trained + held) == [0, 1, 2, 3]
    info = json.loads((root / "meta/info.json").read_text())
    (root / "meta/info.json").write_text(
        json.dumps(info | {"splits": {"train": "0:3", "val": "3:4"}})
    )
    assert split() == [[0, 1, 2], [3]]


def test_two_tasks_with_one_sentence_are_noted(tmp_path):
    assert "'go'" in composer.open_dataset(write_v3(tmp_path, tasks=["go", "go"])).notes[0]


def test_opening_ten_times_the_episodes_takes_about_ten_times_as_long(tmp_path):
    def seconds(count):
        root = write_v3(tmp_path / str(count), [1])
        steps, episodes = np.tile(np.arange(100), count), np.arange(count).repeat(100)
        ones = np.ones(len(steps))
        columns = {"episode_index": episodes, "frame_index": steps, "timestamp": steps / FPS}
        pq.write_table(pa.table(columns | {"observation.state": ones, "action": ones}), root / ROWS)
        edit_rows(
            root / "meta/episodes/chunk-000/file-000.parquet",
            lambda rows: [rows[0] | {"episode_index": n, "length": 100} for n in range(count)],
        )
        started = time.process_time()
        assert len(composer.open_dataset(root)) == count
        return time.process_time() - started

    assert seconds(10_000) < 20 * seconds(1000)


@pytest.mark.skipif(not Path("/proc/self/fd").is_dir(), reason="open files are counted in /proc")
def test_reading_many_videos_keeps_no_file_open_and_no_frame_in_memory(tmp_path):
    data = composer.open_dataset(write_v3(tmp_path, lengths=[2] * 60, per_file=1))
    held = []
    tracemalloc.start()
    for _ in range(3):
        codes = [code_in(frame["images"]["top"]) for episode in data for frame in episode]
        gc.collect()
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert codes[-2:] == [59_000, 59_001] and held[2] - held[1] < 100_000
    assert not [p for p in Path("/proc/self/fd").iterdir() if p.resolve().is_relative_to(tmp_path)]
    copied = pickle.loads(pickle.dumps(data))
    assert code_in(copied[7][1]["images"]["top"]) == 7001

"""Faults in a dataset, as `check` and `fit` meet them."""

import json
import os
import shutil

import numpy as np
import pytest
from lerobot_files import CAMERA, ROWS, VIDEO, edit_info, edit_rows, painted, write_v3, write_video
from PIL import Image

import composer
from composer import check, fit
from composer.data.cache import FrameCache
from composer.recipe.data import Data
from composer.system.errors import InputError


def with_nan(root):
    def change(rows):
        rows[25]["action"] = [float("nan")]
        return rows

    edit_rows(root / ROWS, change)


def truncated(root):
    path = root / VIDEO.format(1)
    path.write_bytes(path.read_bytes()[:900])


def repainted(paint):
    return lambda root: write_video(root / VIDEO.format(1), [paint(step) for step in range(28)])


def shortened(root):
    write_video(root / VIDEO.format(1), [painted(step) for step in range(25)])


FAULTS = {
    "NaN": (with_nan, ROWS, 1, 5),
    "row 3 is missing": (lambda r: edit_rows(r / ROWS, lambda x: x[:23] + x[24:]), ROWS, 1, 3),
    "file is missing": (lambda root: (root / VIDEO.format(1)).unlink(), VIDEO.format(1), 2, 0),
    "truncated": (truncated, VIDEO.format(1), 2, 0),
    "shorter": (shortened, VIDEO.format(1), 2, 25),
    "black": (repainted(lambda step: painted(step) * (step < 9)), VIDEO.format(1), 2, 9),
    "frozen": (repainted(lambda step: painted(min(step, 8))), VIDEO.format(1), 2, 8),
}


@pytest.fixture
def root(tmp_path):
    return write_v3(tmp_path / "my démos")


def test_a_sound_dataset_is_summed_up(root, capsys):
    check.main([str(root), "--json"])
    found = json.loads(capsys.readouterr().out)
    assert (found["episodes"], found["frames"], found["faults"]) == (3, 72, [])
    assert found["tasks"] == {"left": 2, "right": 1} and found["cameras"] == {"top": [32, 64]}
    assert found["state"] == {"least": [0, 0.3], "most": [2027, 0.3], "constant": [1]}
    assert np.array(Image.open(found["contact_sheet"])).std() > 20
    check.main([str(root)])
    assert "constant" in capsys.readouterr().out


@pytest.mark.parametrize("problem", FAULTS)
def test_a_fault_is_placed_refused_and_can_be_left_out(root, problem, capsys):
    damage, file, episode, frame = FAULTS[problem]
    FrameCache(composer.open_dataset(root), ["top"])
    capsys.readouterr()
    damage(root)
    with pytest.raises(InputError, match="1 of 3 episodes"):
        check.main([str(root), "--json"])
    (fault,) = json.loads(capsys.readouterr().out)["faults"]
    assert problem in fault["problem"]
    assert (fault["file"], fault["episode"], fault["frame"]) == (str(root / file), episode, frame)

    data = composer.open_dataset(root)
    with pytest.raises(InputError, match=f"(?s){file}: episode {episode}.*data.faults=skip"):
        FrameCache(data, ["top"])
    cache = FrameCache(data, ["top"], Data(faults="skip"))
    assert set(cache.state[cache.typical_rows(), 0] // 1000) == {0, 1, 2} - {episode}


def test_fit_writes_nothing_for_faulty_data(root, tmp_path):
    with_nan(root)
    with pytest.raises(InputError, match=ROWS):
        fit.main(["lerobot", f"data.root={root}", "--out", str(tmp_path / "run")])
    assert not (tmp_path / "run").exists()


def test_a_camera_that_wakes_late_or_watches_a_resting_robot_does_no_harm(root):
    repainted(lambda step: painted(min(step, 8)) * (step > 0))(root)

    def resting(rows):
        for row in rows[44 + 8 :]:
            row["observation.state"] = [2008 + 0.01 * (row["frame_index"] % 2), 0.3]
        return rows

    edit_rows(root / ROWS, resting)
    assert len(FrameCache(composer.open_dataset(root), ["top"]).episodes) == 3


def with_states(root, state_at):
    """Episode 2's camera shows one image until frame 14. `state_at` gives each frame's state."""
    repainted(lambda step: painted(max(step, 14)))(root)
    edit_rows(
        root / ROWS,
        lambda rows: [row | {"observation.state": state_at(row["frame_index"])} for row in rows],
    )
    return composer.open_dataset(root)


@pytest.mark.parametrize("half_turn", [np.pi, 180])
@pytest.mark.parametrize("unit", [1e-3, 1e3])
def test_whether_a_camera_is_frozen_depends_on_no_unit_and_no_wrap(root, unit, half_turn):
    def arm(start):
        def state_at(step):
            roll = half_turn * (1 - 1e-5) * (-1) ** step
            return [unit * max(step - start, 0), roll, 1e3 + step % 3]

        return state_at

    assert len(FrameCache(with_states(root, arm(start=14)), ["top"]).episodes) == 3
    with pytest.raises(InputError, match="frames 0 to 14: camera 'top' is frozen"):
        FrameCache(with_states(root, arm(start=0)), ["top"])


def test_a_frozen_camera_is_found_on_a_robot_with_many_idle_joints(root):
    def state_at(step):
        return [float(max(14 - step, 0)), *np.exp(-np.arange(1, 4) * (27 - step) / 5).tolist()]

    with pytest.raises(InputError, match="camera 'top' is frozen"):
        FrameCache(with_states(root, state_at), ["top"])


def test_small_steps_are_not_called_constant(root, capsys):
    edit_rows(root / ROWS, lambda rows: [r | {"action": [r["frame_index"] * 3e-5]} for r in rows])
    check.main([str(root), "--json"])
    assert json.loads(capsys.readouterr().out)["action"]["constant"] == []


def both_commands(root, *cameras):
    yield lambda: check.main([str(root), *["--cameras"] * bool(cameras), *cameras])
    named = [f"data.cameras=[{camera}]" for camera in cameras]
    yield lambda: fit.main(["lerobot", f"data.root={root}", *named, "--check"])


def test_a_copy_without_its_videos_is_refused_by_check_and_fit(root):
    shutil.rmtree(root / "videos")
    for command in both_commands(root):
        with pytest.raises(InputError, match=r"file-000\.mp4: the file is missing"):
            command()


def test_data_that_is_all_held_out_is_refused_by_check_and_fit(root):
    edit_info(root, lambda info: {"splits": {"train": "0:0", "test": "0:3"}})
    for command in both_commands(root):
        with pytest.raises(InputError, match="is held out"):
            command()


def test_data_without_a_camera_passes_check_and_fit(root, capsys):
    edit_info(root, lambda i: {"features": {k: f for k, f in i["features"].items() if k != CAMERA}})
    for command in both_commands(root):
        command()
    assert "Nothing keeps it from training" in capsys.readouterr().out
    assert FrameCache(composer.open_dataset(root), []).state.shape == (72, 2)


def test_a_fault_in_a_camera_that_is_not_used_does_no_harm(outside_data, tmp_path):
    root = shutil.copytree(
        outside_data / "lerobot/v21_video", tmp_path / "data", copy_function=os.symlink
    )
    next(root.glob("videos/*/*wrist/*")).unlink()
    for command in both_commands(root, "front"):
        command()
    with pytest.raises(InputError, match="wrist"):
        check.main([str(root)])
    for command in both_commands(root, "observation.images.front"):
        with pytest.raises(InputError, match="Did you mean 'front'"):
            command()


@pytest.mark.parametrize(
    "name", ["meta/info.json", "meta/tasks.parquet", "meta/episodes/chunk-000/file-000.parquet"]
)
def test_a_damaged_index_is_named(root, name):
    (root / name).write_bytes((root / name).read_bytes()[:40])
    with pytest.raises(InputError, match=name):
        check.main([str(root)])

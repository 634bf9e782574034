"""Faults in a dataset, as `check` and `fit` meet them."""

import json

import numpy as np
import pytest
from lerobot_files import ROWS, VIDEO, edit_rows, painted, write_v3, write_video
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


@pytest.mark.parametrize(
    "name", ["meta/info.json", "meta/tasks.parquet", "meta/episodes/chunk-000/file-000.parquet"]
)
def test_a_damaged_index_is_named(root, name):
    (root / name).write_bytes((root / name).read_bytes()[:40])
    with pytest.raises(InputError, match=name):
        check.main([str(root)])

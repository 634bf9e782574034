"""Whether a camera moves is seen from its images, whatever it is called."""

import numpy as np
import pytest

import composer
from composer.data.camera_motion import moving_cameras
from composer.data.replay_buffer import write_replay_buffer
from composer.data.splits import cameras_of
from composer.recipe.data import Data


@pytest.mark.parametrize(("moving", "fixed"), [("a_wrist", "overhead"), ("front", "wrist")])
def test_the_fixed_camera_comes_first(tmp_path, moving, fixed):
    rng = np.random.default_rng(0)
    room = np.kron(rng.integers(40, 200, (8, 16, 3)), np.ones((8, 8, 1)))

    def frame(step):
        """The fixed camera sees a large arm move, with sensor noise and a drifting exposure."""
        seen = room[:, :64] + 2 * step + rng.normal(0, 2, (64, 64, 3))
        seen[:40, 4 * step : 4 * step + 16] = 0
        images = {moving: room[:, 3 * step : 3 * step + 64].astype("u1"), fixed: seen.astype("u1")}
        return {"images": images, "state": [step], "action": [step]}

    write_replay_buffer(tmp_path, [[frame(step) for step in range(12)]], {})
    data = composer.open_dataset(tmp_path)
    assert cameras_of(Data(), data) == [fixed, moving]
    assert cameras_of(Data(cameras=[moving, fixed]), data) == [moving, fixed]


@pytest.mark.parametrize(
    ("name", "moving"),
    [
        ("real/banana", {"top"}),
        ("real/droid", {"wrist"}),
        ("libero", set()),
        ("lerobot/v30_video", {"wrist"}),
        ("lerobot/v30_image", {"wrist"}),
        ("calvin/sample", {"wrist"}),
    ],
)
def test_the_cameras_of_outside_datasets_are_told_apart(outside_data, name, moving):
    assert moving_cameras(composer.open_dataset(outside_data / name)) == moving

"""Datasets as other projects write them, and formats that are not read."""

import io
import json
import pickle
import shutil
from pathlib import Path

import av
import h5py
import numpy as np
import pytest
import zarr
from lerobot_files import (
    CAMERA,
    ROWS,
    VIDEO,
    code_in,
    edit_info,
    edit_rows,
    painted,
    write_v2,
    write_v3,
    write_video,
)
from PIL import Image

import composer
from composer import check
from composer.data.cache import FrameCache
from composer.system.errors import InputError

CODES = np.arange(6)
IMAGES = np.array([painted(code) for code in CODES])
POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12345\n"
X265 = {"x265-params": "log-level=none:pools=none"}
VIDEOS = {
    "HEVC, open GOP": ("libx265", {"g": "2", **X265}, "mp4"),
    "HEVC, open GOP with B-frames": ("libx265", {"g": "7", **X265}, "mp4"),
    "H.264, open GOP": ("libx264", {"x264-params": "open-gop=1:keyint=5:b-adapt=0"}, "mp4"),
    "H.264, one key frame": ("libx264", {"g": "999", "sc_threshold": "0"}, "mov"),
    "Matroska": ("libx264", {"g": "9"}, "matroska"),
    "MPEG-TS, which starts late": ("libx264", {"g": "9"}, "mpegts"),
    "AVI, which has no timestamps": ("libx264", {"g": "9"}, "avi"),
    "AVI with MPEG-4": ("mpeg4", {"g": "9", "bf": "2"}, "avi"),
    "VP9": ("libvpx-vp9", {"g": "9", "deadline": "realtime"}, "webm"),
}


@pytest.mark.parametrize("kind", VIDEOS)
def test_every_frame_of_a_sound_video_is_found_in_any_order(tmp_path, kind):
    codec, options, container = VIDEOS[kind]
    if codec not in av.codecs_available:
        pytest.skip(f"this PyAV cannot write {codec}")
    meant = [[1000 * episode + step for step in range(11)] for episode in range(3)]
    root = write_v3(tmp_path, [11] * 3, per_file=3)
    images = [np.repeat(painted(code), 2, axis=0) for codes in meant for code in codes]
    write_video(root / VIDEO.format(0), images, codec, options, container)
    for episode, codes in zip(composer.open_dataset(root), meant, strict=True):
        assert [code_in(frame["images"]["top"]) for frame in episode] == codes
        assert [code_in(episode[step]["images"]["top"]) for step in range(11)] == codes


def renamed(root, **names):
    edit_rows(root / ROWS, lambda rows: [{names.get(k, k): r[k] for k in r} for r in rows])
    edit_info(root, lambda i: {"features": {names.get(k, k): f for k, f in i["features"].items()}})
    return root


def test_openpis_feature_names_are_read(tmp_path):
    root = renamed(write_v3(tmp_path), **{"observation.state": "state", "action": "actions"})
    frame = composer.open_dataset(root)[1][2]
    assert (frame["state"][0], frame["action"][0]) == (1002, 1002.5)


def test_features_of_any_name_can_be_named(tmp_path, capsys):
    root = renamed(write_v3(tmp_path), **{"observation.state": "joints", "action": "command"})
    with pytest.raises(InputError, match=r"data\.action.*joints, command"):
        composer.open_dataset(root, ["joints"])
    check.main([str(root), "--json", "--state", "joints", "command", "--action", "command"])
    found = json.loads(capsys.readouterr().out)
    assert found["state"]["most"] == [2027, 0.3, 2027.5] and found["action_fields"] == ["command"]


def test_columns_of_two_dimensions_are_flattened(tmp_path):
    root = write_v3(tmp_path)
    edit_rows(root / ROWS, lambda rows: [r | {"action": [[1, 2], [3, *r["action"]]]} for r in rows])
    assert composer.open_dataset(root)[1][2]["action"].tolist() == [1, 2, 3, 1002.5]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["pan", "lift"], ["pan", "lift"]),
        ({"motors": ["pan", "lift"]}, ["pan", "lift"]),
        ([["pan", "lift"]], ["pan", "lift"]),
        ({"lift": 1, "pan": 0}, ["pan", "lift"]),
        (["state"], []),
        (None, []),
    ],
)
def test_the_rate_and_the_columns_names_are_kept(tmp_path, names, expected):
    feature = {"observation.state": {"dtype": "float32", "names": names}}
    edit_info(write_v3(tmp_path), lambda info: {"features": info["features"] | feature})
    data = composer.open_dataset(tmp_path)
    assert (data.fps, list(data.state_names)) == (30, expected)


def test_gr00ts_instruction_comes_from_its_annotation_column(tmp_path):
    root = write_v3(tmp_path, tasks=["PnPCounter", "valid", "put the cup away"])
    said = {"annotation.human.validity": 1, "annotation.human.action.task_description": [2]}
    edit_rows(root / ROWS, lambda rows: [row | said | {"task_index": 0} for row in rows])
    edit_info(root, lambda i: {"features": i["features"] | {k: {"dtype": "int64"} for k in said}})
    assert {episode[0]["instruction"] for episode in composer.open_dataset(root)} == {
        "put the cup away"
    }


def test_other_path_templates_are_filled_in_or_named(tmp_path):
    root = write_v2(tmp_path, [3, 3])
    edit_info(root, lambda i: {"data_path": i["data_path"].replace("episode_chunk", "chunk_index")})
    assert composer.open_dataset(root)[1][2]["state"][0] == 1002
    edit_info(root, lambda info: {"data_path": "data/{take}.parquet"})
    with pytest.raises(InputError, match=r"info\.json: data_path needs 'take'"):
        composer.open_dataset(root)


def jpegs(images):
    """As ACT stores them: OpenCV has taken the RGB for BGR, and each is padded with zeros."""
    rows = np.zeros((len(images), 20_000), np.uint8)
    for row, image in zip(rows, images, strict=True):
        Image.fromarray(image[..., ::-1]).save(file := io.BytesIO(), "jpeg")
        row[: file.tell()] = np.frombuffer(file.getvalue(), np.uint8)
    return rows


@pytest.mark.parametrize("stored", [np.asarray, jpegs])
def test_acts_own_files_are_read_in_the_order_of_their_numbers(tmp_path, stored):
    red = IMAGES * np.uint8([1, 0, 0])
    for number in (10, 2):
        with h5py.File(tmp_path / f"episode_{number}.hdf5", "w") as file:
            file["action"] = np.full((6, 14), number + 0.5)
            file["observations/qpos"] = np.full((6, 14), float(number))
            file["observations/qvel"] = np.zeros((6, 14))
            file["observations/images/cam_high"] = stored(red)
    data = composer.open_dataset(tmp_path)
    frame = data[1][5]
    assert [span.number for span in data.spans] == [2, 10]
    assert frame["state"].tolist() == [10] * 14 and frame["action"].tolist() == [10.5] * 14
    assert code_in(frame["images"]["cam_high"]) == 5
    assert frame["images"]["cam_high"][..., 2].mean() < 20


def test_groups_under_obs_are_read_and_any_array_can_be_the_action(tmp_path):
    with h5py.File(tmp_path / "a.hdf5", "w") as file:
        demo = file.create_group("data/demo_7")
        file["data"].attrs["env_args"] = json.dumps({"env_kwargs": {"control_freq": 20}})
        demo["actions"], demo["action_dict/abs_pos"] = np.zeros((6, 7)), np.ones((6, 3))
        demo["obs/arm/robot0_eef_pos"], demo["obs/object"] = np.ones((6, 3)), np.ones((6, 9))
        demo["obs/images/top"] = np.moveaxis(IMAGES, 3, 1) / 255
    data = composer.open_dataset(tmp_path, action=["action_dict/abs_pos"])
    frame = data.episode(7)[4]
    assert np.array_equal(frame["images"]["top"], IMAGES[4]) and data.fps == 20
    assert frame["state"].tolist() == frame["action"].tolist() == [1, 1, 1]


def write_zarr(root, **arrays):
    group = zarr.open_group(root, mode="w", zarr_format=2)
    usual = {"img": IMAGES, "state": 1.0 + CODES[:, None], "action": 2.0 + CODES[:, None]}
    for name, values in (usual | arrays).items():
        if values is not None:
            group.create_array(f"data/{name}", data=values)
    group.create_array("meta/episode_ends", data=np.array([2, 6]))
    return root


@pytest.mark.parametrize("pixels", [IMAGES / 255, IMAGES / 127.5 - 1, IMAGES.astype("f4")])
def test_float_images_of_any_usual_range_are_read(tmp_path, pixels):
    data = composer.open_dataset(write_zarr(tmp_path, img=pixels))
    assert np.array_equal(data[1][3]["images"]["img"], IMAGES[5])


def test_standardised_images_are_refused_and_not_called_black(tmp_path):
    data = composer.open_dataset(write_zarr(tmp_path, img=(IMAGES / 255 - 0.45) / 0.225))
    with pytest.raises(InputError, match="floats are read if they run from 0 to 1"):
        FrameCache(data, ["img"])


@pytest.mark.parametrize("inside", [".", "push.zarr"])
def test_a_zipped_replay_buffer_is_read_in_place(tmp_path, inside):
    write_zarr(tmp_path / "unpacked" / inside)
    archive = shutil.make_archive(tmp_path / "push.zarr", "zip", tmp_path / "unpacked")
    data = pickle.loads(pickle.dumps(composer.open_dataset(archive)))
    assert code_in(data[1][3]["images"]["img"]) == 5 and data[1][3]["action"] == 7


def test_a_replay_buffers_arrays_can_be_named(tmp_path):
    root = write_zarr(tmp_path, state=None, pose=np.ones((6, 2, 3)), depth=np.ones((6, 4, 4, 1)))
    with pytest.raises(InputError, match=r"data\.state.*action, pose"):
        composer.open_dataset(root)
    frame = composer.open_dataset(root, ["pose"])[0][0]
    assert frame["state"].shape == (6,) and list(frame["images"]) == ["img"]


def test_calvins_other_fields_are_read_only_if_named(outside_data):
    usual = composer.open_dataset(outside_data / "calvin/sample", cameras=["static"])
    assert (usual.fps, usual.state_names[3], usual.action_names[6]) == (30, "roll", "gripper")
    assert (usual.angles, usual.switches, usual.action_limit) == ((3, 4, 5), (6,), 1)
    assert len(usual[0][0]["state"]) == 15 and list(usual.held_out()[0][0]["images"]) == ["static"]
    other = composer.open_dataset(usual.root, ["robot_obs", "scene_obs"], ["actions"])
    assert len(other[0][0]["state"]) == 39 and other.action_limit is other.simulator is None


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("1.0.0/bridge-train.tfrecord-00000-of-01024", "RLDS"),
        ("run/take.mcap", "ROS bags"),
        ("meta_data/info.json", "LeRobot v1"),
        ("owner/name/meta/info.json", "further down"),
        ("demos.tar.gz", "Unpack"),
    ],
)
def test_a_format_that_is_not_read_is_named(tmp_path, file, expected):
    (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / file).write_text("{}")
    with pytest.raises(InputError, match=expected):
        composer.open_dataset(tmp_path)


@pytest.mark.parametrize("pattern", ["data/*/*", "meta/**/*.parquet", f"videos/{CAMERA}/*/*"])
def test_git_lfs_pointers_are_named_as_such(tmp_path, pattern):
    for path in write_v3(tmp_path).glob(pattern):
        path.write_text(POINTER)
    with pytest.raises(InputError, match="git lfs pull"):
        check.main([str(tmp_path)])


def test_an_hdf5_file_that_is_a_pointer_is_named_as_such(tmp_path):
    Path(tmp_path, "demo.hdf5").write_text(POINTER)
    with pytest.raises(InputError, match=r"demo\.hdf5: the file is a Git LFS pointer"):
        composer.open_dataset(tmp_path)

import json

import h5py
import numpy as np
import pytest
import torch

import composer
from composer.data.cache import FrameCache
from composer.policy.spec import Spec
from composer.recipe.data import Data
from composer.recipe.loader import load_recipe
from composer.runtime.limits import ActionLimits
from composer.system.errors import InputError


def write(path, fields, count=1, **attributes):
    """The first column is 100 x demonstration + step, and each image's first pixel is lit."""
    with h5py.File(path, "w") as file:
        file.create_group("data").attrs.update(attributes)
        for number in range(count):
            codes = 100.0 * number + np.arange(4)
            file[f"data/demo_{number}/actions"] = np.tile(codes[:, None], 7)
            for name, width in fields.items():
                images = np.zeros((4, 8, 8, 3), np.uint8)
                images[:, 0, 0] = 255
                values = np.tile(codes[:, None], width) if width else images
                file[f"data/demo_{number}/obs/{name}"] = values
    return path


ROBOMIMIC = {"object": 10, "robot0_eef_pos": 3, "robot0_eef_quat": 4, "agentview_image": 0}
LIBERO = {"ee_states": 6, "gripper_states": 2, "agentview_rgb": 0, "eye_in_hand_rgb": 0}


def test_robomimic_is_read_in_order_and_without_the_objects_pose(tmp_path):
    path = write(tmp_path / "image.hdf5", ROBOMIMIC, count=12)
    with h5py.File(path, "a") as file:
        file["mask/valid"] = np.array([b"demo_10"])
    data = composer.open_dataset(path)
    assert [episode[0]["action"][0] for episode in data] == list(range(0, 1200, 100))
    frame = data[11][3]
    assert frame["state"].tolist() == [1103] * 7 and frame["instruction"] == ""
    assert frame["images"]["agentview"][0, 0, 0] == 255
    assert data.held_out()[0][0]["action"][0] == 1000


def test_a_libero_suite_is_upright_and_knows_its_tasks(tmp_path):
    for task in ("open", "shut"):
        said = json.dumps({"language_instruction": f"{task} it"})
        facts = {"bddl_file_name": f"a/bddl_files/libero_goal/{task}.bddl", "problem_info": said}
        write(tmp_path / f"{task}_demo.hdf5", LIBERO, macros_image_convention="opengl", **facts)
    data = composer.open_dataset(tmp_path)
    assert [episode[0]["instruction"] for episode in data] == ["open it", "shut it"]
    assert data[1][0]["images"]["eye_in_hand"][-1, 0, 0] == 255
    assert data.simulator_options == {
        "tasks": ["open", "shut"],
        "side": 8,
        "mirrored": False,
    }


def test_an_offset_pairs_each_observation_with_the_next_rows_action(tmp_path):
    data = composer.open_dataset(write(tmp_path / "a.h5", ROBOMIMIC, count=2))
    cache = FrameCache(data, ["agentview"], Data(action_offset=1))
    rows = cache.sampler([0]).draw(0, 100, 5).rows
    assert (cache.action[rows, 0] == cache.state[rows, 0] + 1).all() and len(np.unique(rows)) == 6


def test_an_unknown_state_must_be_named(tmp_path):
    path = write(tmp_path / "a.hdf5", {"qpos": 5, "cube": 3, "top": 0})
    with pytest.raises(InputError, match=r"data\.state.*cube, qpos"):
        composer.open_dataset(path)
    assert composer.open_dataset(path, ["qpos"])[0][0]["state"].shape == (5,)


def test_missing_rows_and_a_cut_file_are_named(tmp_path):
    path = write(tmp_path / "a.hdf5", ROBOMIMIC, count=2)
    with h5py.File(path, "a") as file:
        file["data/demo_1/actions"] = file.pop("data/demo_1/actions")[:3]
    with pytest.raises(InputError, match="demo_1: episode 1, frame 3: actions has too few"):
        FrameCache(composer.open_dataset(path), ["agentview"])
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(InputError, match=r"a\.hdf5 is cut short"):
        composer.open_dataset(path)


def test_closing_the_gripper_has_each_simulators_own_sign():
    def sign(recipe):
        skills = load_recipe(recipe, ["data.root=data"])[0].router.skills
        return next(skill.sign for skill in skills if skill.name == "close the gripper")

    assert (sign("libero"), sign("sdp_calvin")) == (1, -1)
    widths = {"state": 1, "action": 2, "sentence_width": 1, "word_width": 1}
    spec = Spec(cameras={"top": (8, 8)}, switches=(1,), skills=["a"], **widths)
    legal = ActionLimits(spec, None).legal
    assert legal(torch.tensor([[0.25, 0.25], [0.0, 0.0]])).tolist() == [[0.25, 1], [0, -1]]

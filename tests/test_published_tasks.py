"""robomimic's Square and ACT's ALOHA tasks: the simulators, and the images that we draw."""

import json
from importlib.util import find_spec

import gymnasium
import h5py
import numpy as np
import pytest

import composer
from composer.data.dataset import Frame
from composer.data.hdf5_writer import write_demonstrations
from composer.envs import aloha, square
from composer.envs.cameras import Camera
from composer.system.errors import InputError

needs_robosuite = pytest.mark.skipif(
    not find_spec("robosuite"), reason="robosuite is not installed"
)
needs_aloha = pytest.mark.skipif(not find_spec("gym_aloha"), reason="gym-aloha is not installed")


def write_robomimic(path, task, images=False):
    with h5py.File(path, "w") as file:
        file.create_group("data").attrs["env_args"] = json.dumps({"env_name": task})
        demo = file.create_group("data/demo_0")
        demo["states"], demo["actions"] = np.zeros((3, 45)), np.zeros((3, 7))
        for name, width in zip(square.STATE, (3, 4, 2), strict=True):
            demo[f"obs/{name}"] = np.zeros((3, width))
        for camera in square.SIDES if images else ():
            demo[f"obs/{camera}_image"] = np.zeros((3, 84, 84, 3), np.uint8)
    return path


def test_leaving_out_what_is_out_of_view_changes_no_pixel():
    import mujoco

    rng = np.random.default_rng(0)
    boxes = "".join(
        '<geom type="box" size="{} {} {}" pos="{} {} {}" euler="{} {} {}"/>'.format(
            *rng.uniform(0.02, 0.5, 3), *rng.uniform(-2, 2, 3), *rng.uniform(0, 180, 3)
        )
        for _ in range(80)
    )
    model = mujoco.MjModel.from_xml_string(
        f'<mujoco><worldbody><camera name="eye" pos="0 0 2" euler="20 10 30"/>{boxes}'
        '<geom type="plane" size="0 0 1" pos="9 9 -3"/></worldbody></mujoco>'
    )
    mujoco.mj_forward(model, data := mujoco.MjData(model))
    camera = Camera(model, (40, 64))
    image, drawn = camera.image(data, "eye"), camera.renderer.scene.ngeom
    camera.renderer.update_scene(data, "eye")
    assert np.array_equal(image, camera.renderer.render())
    assert 5 < drawn < 60 < camera.renderer.scene.ngeom
    camera.close()


def test_only_square_without_images_is_drawn(tmp_path):
    environment = square.Square()
    assert environment.undrawn(write_robomimic(tmp_path / "a.hdf5", square.TASK)) == 1
    assert not environment.undrawn(write_robomimic(tmp_path / "b.hdf5", "NutAssemblyRound"))
    whole = write_robomimic(tmp_path / "c.hdf5", square.TASK, images=True)
    data = composer.open_dataset(whole)
    assert (data.root, data.simulator) == (whole, "composer/Square-v0")
    assert set(data.simulator_options["sides"].values()) == {84}
    (cut := tmp_path / "d.hdf5").write_bytes(whole.read_bytes()[:2000])
    with pytest.raises(InputError, match="cut short or damaged"):
        composer.open_dataset(cut)


@needs_robosuite
def test_square_is_drawn_as_it_was_recorded_and_its_actions_succeed(outside_data, tmp_path):
    with (
        h5py.File(outside_data / "robomimic/square_ph.hdf5") as whole,
        h5py.File(tmp_path / "one.hdf5", "w") as part,
    ):
        demo = whole["data/demo_0"]
        states, actions = demo["states"][:], demo["actions"][:]
        sensed = np.hstack([demo["obs"][name] for name in square.STATE])
        part["data/demo_0/states"], part["data/demo_0/actions"] = states[::20], actions[::20]
    data = composer.open_dataset(tmp_path / "one.hdf5")
    np.testing.assert_allclose([frame["state"] for frame in data[0]], sensed[::20], atol=1e-5)
    assert composer.open_dataset(tmp_path / "one.hdf5").root == data.root

    with gymnasium.make(data.simulator) as env:
        first, _ = env.reset(seed=0)
        start = env.unwrapped.frame(states[0], actions[0])
        for camera, image in data[0][0]["images"].items():
            assert np.array_equal(start["images"][camera], image)
        assert all(mask.sum() > 100 for mask in env.unwrapped.segmentation().values())
        env.unwrapped.needed = ()
        successes = [env.step(action)[4]["success"] for action in actions]
        assert successes[-1] and not any(successes[:100])
        other, again = (env.reset(seed=seed)[0]["images"]["agentview"] for seed in (1, 0))
    assert np.array_equal(first["images"]["agentview"], again)
    assert not np.array_equal(again, other)


@needs_aloha
def test_aloha_is_gym_aloha_step_for_step():
    moves = np.random.default_rng(0).uniform(-0.5, 0.5, (2, 14))
    with (
        gymnasium.make("composer/Aloha-v0", task="insertion", fine=True) as ours,
        gymnasium.make(
            "gym_aloha:gym_aloha/AlohaInsertion-v0", obs_type="pixels_agent_pos"
        ) as theirs,
    ):
        ours.reset(seed=3)
        seen = [ours.step(move)[0] for move in moves][-1]
        theirs.reset(seed=1003)
        expected = [theirs.step(move)[0] for move in moves][-1]
    np.testing.assert_allclose(seen["state"], expected["agent_pos"], atol=1e-9)
    assert np.abs(seen["images"]["top"] - expected["pixels"]["top"].astype(int)).mean() < 0.1


@needs_aloha
@pytest.mark.parametrize("task", aloha.TASKS)
def test_aloha_replays_a_demonstration_and_never_tests_on_its_start(task, outside_data):
    stored = np.load(outside_data / f"aloha/{task}.npz")
    with gymnasium.make("composer/Aloha-v0", task=task) as env:
        env.unwrapped.needed = ()
        env.reset(options={"start": stored["start"][0]})
        successes = [env.step(action)[4]["success"] for action in stored["actions"][0]]
        assert successes[-1] and not any(successes[:200])
        env.reset(seed=0)
        start = env.unwrapped.physics.data.qpos[16:]
        assert np.abs(stored["start"] - start).max(1).min() > 1e-4


@needs_aloha
def test_aloha_trajectories_are_drawn_without_the_objects_poses(tmp_path):
    start = np.array([[0.1, 0.5, 0.05, 1, 0, 0, 0]])
    np.savez(tmp_path / "cube.npz", start=start, actions=np.zeros((1, 3, 14)))
    data = composer.open_dataset(tmp_path / "cube.npz")
    frame = data[0][0]
    assert data.simulator_options == {"task": "transfer_cube", "fine": False}
    assert (data.fps, len(data[0]), frame["state"].shape) == (50, 3, (14,))
    red, green, _ = frame["images"]["top"].transpose(2, 0, 1).astype(int)
    assert 40 < (red - green > 100).sum() < 150


def test_a_published_copy_of_aloha_is_known_by_its_sentence_and_its_camera(tmp_path):
    def opened(name, sentence):
        image = np.zeros((480, 640, 3), np.uint8)
        frame = Frame(images={"top": image}, state=np.zeros(14), action=np.zeros(14))
        write_demonstrations(tmp_path / name, {}, [(sentence, [frame] * 2)])
        return composer.open_dataset(tmp_path / name)

    data = opened("a.hdf5", "Insert the peg into the socket.")
    assert data.simulator_options == {"task": "insertion", "fine": True}
    assert opened("b.hdf5", "Open the cabinet.").simulator is None

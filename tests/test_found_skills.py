"""Skills that are found in the data name real motions, for any kind of action and in any unit."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import arm
import mujoco
import numpy as np
import pytest
import torch

import composer
from composer import evaluate, fit
from composer.data.cache import FrameCache
from composer.policy.motions import motions_of
from composer.recipe.loader import load_recipe
from composer.system.errors import InputError
from composer.training.checkpoints import stage_key
from composer.training.new_policy import spec_of
from composer.training.robot_file import read_arms
from skills.kinematics import Chain, hand_velocity
from skills.motions import NO_SKILL, Chunks
from skills.skill_swap import swap_motions

EIGHT = [skill.name for skill in load_recipe("sdp_calvin")[0].router.skills]
LINKS = """
<body pos="0 {y} 0"><joint name="{side}pan" axis="0 0 1" range="-120 120"/><geom size=".01"/>
<body pos="0 0 .1"><joint name="{side}lift" axis="0 -1 0" range="-170 170"/><geom size=".01"/>
<body pos=".3 0 0"><joint name="{side}jaw"/><geom size=".01"/></body></body></body>"""
STROKES = [(0, 40), (1, 30), (2, 50), (1, -30), (0, -40), (2, -50)]
"""The pan, the lift and the gripper move in turn, by so many degrees."""


def robot(*sides):
    links = [LINKS.format(side=side, y=n) for n, side in enumerate(sides or [""])]
    Path("robot.xml").write_text(f"<mujoco><worldbody>{''.join(links)}</worldbody></mujoco>")
    return "data.robot=robot.xml"


def path(episode):
    steps = np.repeat([size * np.eye(3)[column] / 12 for column, size in STROKES], 12, 0)
    return np.vstack([[episode, -episode, 0], steps]).cumsum(0)


def speeds(joints):
    return np.column_stack([7 * np.diff(joints[:, :2], axis=0), joints[1:, 2]])


def found(*overrides, paths=None, actions=None, names=("pan", "lift", "gripper")):
    arm.write("arm.hdf5", paths or [path(n) for n in range(4)], actions, draw=None)
    dataset = composer.open_dataset("arm.hdf5")
    dataset.state_names = dataset.action_names = names
    return found_in(dataset, "execution.execute=3", *overrides)


def found_in(dataset, *overrides):
    recipe, blind = load_recipe("lerobot", ["data.root=x", *overrides])[0], dataset.with_cameras(())
    text = SimpleNamespace(sentence_width=8, word_width=8)
    return spec_of(recipe, blind, FrameCache(blind, []), text)


def chunks_of(joints, actions=None):
    """One from the middle of each stroke."""
    moves = torch.tensor(actions(joints) if actions else joints[1:]).float()
    starts = torch.arange(4, len(moves), 12)
    chunk, state = moves[starts[:, None] + torch.arange(3)], torch.tensor(joints).float()[starts]
    return Chunks(chunk, torch.ones(chunk.shape[:2], dtype=torch.bool), moves[starts - 1], state)


def told(spec, chunks):
    return [spec.skills[n] for n in motions_of(spec.vocabulary).label(chunks).skill]


@pytest.mark.parametrize("actions", [None, speeds])
@pytest.mark.parametrize("unit", [1, np.pi / 180])
def test_each_stroke_gets_its_name_for_targets_and_speeds_in_any_unit(workshop, unit, actions):
    paths = [unit * path(n) for n in range(4)]
    by_columns, by_robot = (found(*o, paths=paths, actions=actions) for o in ([], [robot()]))
    assert by_robot.skills == EIGHT and len(by_columns.skills) == 6
    assert told(by_columns, chunks_of(paths[1], actions)) == [
        "pan up", "lift up", "gripper closes", "lift down", "pan down", "gripper opens"
    ]  # fmt: skip
    assert told(by_robot, chunks_of(paths[1], actions)) == [
        "translate", "move up", "close the gripper", "move down", "translate", "open the gripper"
    ]  # fmt: skip
    still = chunks_of(np.tile(paths[0][20], (13, 1)), actions)
    assert motions_of(by_columns.vocabulary).label(still).skill == NO_SKILL


def test_joints_that_move_together_are_one_skill_and_tremor_and_wraps_are_none(workshop):
    rng = np.random.default_rng(0)
    turn = (300 + np.arange(73) * 2.0) % 360
    paths = [np.column_stack([turn, -np.arange(73) + n, rng.normal(0, 1, 73)]) for n in range(4)]
    assert found(paths=paths, names=()).skills == ["column 0 up and column 1 down"]
    assert found(paths=[np.ones((9, 3))]).vocabulary is None


def test_a_gripper_closes_towards_where_objects_stop_it(workshop, capsys):
    """It starts closed, opens, is stopped by an object, and lets go."""
    command = np.interp(np.arange(80), [8, 14, 24, 30, 55, 61], [0, 1, 1, 0, 0, 1])
    blocked = np.where(np.arange(80) > 20, command.clip(min=0.4), command)
    joints, names = np.column_stack([np.arange(80), blocked]), ("elbow.pos", "right_hand")
    data = {"paths": [joints], "names": names}
    data["actions"] = lambda joints: np.column_stack([joints[1:, 0], command[1:]])
    for overrides, sign in (([], 1), (["data.gripper_opens=down"], -1)):
        spec = found(*overrides, **data)
        assert spec.skills == ["elbow up", "right hand opens", "right hand closes"]
        assert sign * dict(spec.vocabulary.directions[1].weights)[1] > 0
    assert "opens as column 1 goes up, since objects stop it" in capsys.readouterr().out


def test_each_of_two_arms_has_its_own_skills(workshop):
    names = [f"{side}_{name}" for side in ("right", "left") for name in ("pan", "lift", "gripper")]
    paths = [
        np.hstack([path(n), np.roll(path(n)[:-1], 24, 0)[[*range(72), 0]] / 9]) for n in (0, 1)
    ]
    spec = found(robot("left/", "right/"), paths=paths, names=names)
    right_alone = np.hstack([path(0), np.zeros((73, 3))])
    assert len(spec.skills) == 16
    assert told(spec, chunks_of(right_alone))[1:3] == [
        "right arm: move up",
        "close the right gripper",
    ]
    assert told(spec, chunks_of(np.roll(right_alone, 3, 1)))[3] == "left arm: move down"


def test_a_swapped_target_starts_at_its_own_pose_and_shows_its_skill_there(workshop):
    """Past the vertical, the joint that raised the hand lowers it."""
    paths = [path(n) + np.array([0, 140 * (n % 2), 0]) for n in range(4)]
    motions = motions_of(found(robot(), paths=paths).vocabulary)
    chunks = Chunks(*(torch.cat(parts * 10) for parts in zip(*map(chunks_of, paths), strict=True)))
    labels = motions.label(chunks)
    assert labels.skill[[1, 7]].tolist() == [EIGHT.index("move up"), EIGHT.index("move down")]
    targets = swap_motions(motions, chunks, labels, torch.eye(8)[labels.skill], 1.0, executed=3)
    swapped = targets.skill != labels.skill
    assert set(targets.skill[swapped].tolist()) == {3, 4, 5, 6, 7}  # This hand cannot only turn.
    assert torch.equal(targets.actions[~swapped], chunks.actions[~swapped])
    assert (targets.actions[:, 0] - chunks.previous).abs().max() < 6
    shown = motions.label(chunks._replace(actions=targets.actions)).skill
    assert ((shown == targets.skill) | (shown == NO_SKILL)).all()  # At the end of its range.
    assert (shown == targets.skill)[swapped].float().mean() > 0.6


def test_the_hand_of_a_urdf_moves_as_mujoco_has_it_from_the_mjcf(outside_data):
    model = mujoco.MjModel.from_xml_path(str(outside_data / "so101/so101_new_calib.xml"))
    data, rng, jacobian = mujoco.MjData(model), np.random.default_rng(0), np.zeros((6, 6))
    data.qpos, speed = rng.uniform(-1, 1, 6), rng.normal(size=5)
    mujoco.mj_forward(model, data)
    mujoco.mj_jacSite(model, data, jacobian[:3], jacobian[3:], model.site("gripperframe").id)
    ((joints, tip),) = read_arms(str(outside_data / "so101/so101_new_calib.urdf"))
    _, axes, anchors, slides, _ = zip(*joints, strict=True)
    chain = Chain(
        torch.tensor(np.array(axes)), torch.tensor(np.array(anchors)), slides, torch.tensor(tip)
    )
    velocity = hand_velocity(chain, torch.tensor(data.qpos[None, :5]), torch.tensor(speed[None]))
    assert velocity[0].numpy() == pytest.approx(jacobian[:, :5] @ speed, abs=1e-3)


@pytest.mark.parametrize(
    ("name", "skill", "speed_columns"),
    [("banana", "joint_2 up and joint_3 down", 6), ("droid", "joint_1 up and joint_3 up", 0)],
)
def test_real_robots_get_named_skills(outside_data, name, skill, speed_columns):
    spec = found_in(composer.open_dataset(outside_data / "real" / name))
    assert skill in spec.skills and spec.skills[-1] == "gripper closes"
    assert spec.vocabulary.directions[-1].weights[0][1] > 0
    assert sum(column.is_speed for column in spec.vocabulary.columns) == speed_columns


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"paths": [path(0) + 2000]}, "'pan' from 2000 to 2040, which is beyond its limits"),
        ({"paths": [path(0)[:, 1:]], "names": ("x", "gripper")}, "neither by name nor by number"),
        ({"actions": lambda j: np.sin(np.arange(216)).reshape(-1, 3)}, "do not move its joints"),
    ],
)
def test_a_robot_that_does_not_fit_the_data_is_refused(workshop, data, message):
    with pytest.raises(InputError, match=f"data.robot: .*{message}"):
        found(robot(), **data)


def test_a_robot_file_is_checked_before_any_work(workshop):
    Path("cut.urdf").write_text("<robot><link")
    command = ["lerobot", "data.root=dots.zarr", "data.held_out=0", "--check"]
    for name in ("cut.urdf", "absent.xml"):
        with pytest.raises(InputError, match=f"data.robot: .*{name}' cannot be read"):
            fit.main([*command, f"data.robot={name}"])
    with pytest.raises(InputError, match=r"no effect.*router\.skills=auto"):
        fit.main([*command, "router.skills=3", robot()])


def test_another_robot_shares_the_world_stage_and_no_other(workshop):
    recipe, first = load_recipe("lerobot", ["data.root=x"])[0], found(robot()).vocabulary
    Path("robot.xml").write_text(Path("robot.xml").read_text().replace(".3 0 0", ".2 0 0"))
    second = found("data.robot=robot.xml").vocabulary
    for name, count in (("world", 1), ("policy", 2)):
        assert (
            len({stage_key(recipe, recipe.stages[name], "", v) for v in (first, second)}) == count
        )


def test_a_policy_obeys_its_found_skills_without_the_robot_file_or_the_data(workshop):
    arm.write("arm.hdf5", [path(n) for n in range(4)], draw=None)
    Path("arm.yaml").write_text(arm.RECIPE)
    settings = "router.skills=auto router.swaps=0.8 stages.policy.steps=400 head.width=64"
    settings += " stages.policy.optimizer.lr=1e-2 evaluation.episodes=2 evaluation.pictures=0"
    fit.main(["arm.yaml", *settings.split(), robot(), "--out", "run"])
    skills = json.loads(Path("run/results.json").read_bytes())["skills"]
    assert skills["names"] == EIGHT and skills["decisions"] == 48 and skills["agreeing"] >= 0.9
    forced = skills["forced"]["by_skill"]
    assert forced["close the gripper"] == 1 and forced["move up"] >= 0.5 and forced["roll"] == 0

    Path("robot.xml").unlink()
    evaluate.main(["run", "--out", "again"])
    assert json.loads(Path("again/results.json").read_bytes())["skills"] == skills
    Path("arm.hdf5").unlink()
    policy = composer.load(shutil.move("run/policy", "alone"))
    seen = arm.seen([40, 15, 0]) | {"images": {}}
    for skill, sign in (("move up", 1), ("move down", -1)):
        policy.reset()
        lift = [policy.act(seen, force_skill=skill).action[1] for _ in range(3)]
        assert sign * (lift[-1] - 15) > 2

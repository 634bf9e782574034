"""What keeps a robot from being sent astray: in process, served and exported alike."""

import json
import shutil
from itertools import accumulate
from pathlib import Path

import arm
import numpy as np
import pytest
import torch

import composer
from composer import fit
from composer.onnx import token_inputs, write_onnx
from composer.runtime.agent import Agent
from composer.serving.requests import RequestReader
from composer.serving.session import Session, metadata
from composer.trace.trace import Intervention, Trace

onnxruntime = pytest.importorskip("onnxruntime")

WORDS = "text.words=sentence-transformers/all-MiniLM-L6-v2"
STEP, WIDENED = np.array([2.0, 1.0]), 1.05
NOISE = np.random.default_rng(0).integers(0, 256, (36, 48, 3), np.uint8)
DEAD = {"black": 0 * NOISE, "white": 0 * NOISE + 255, "noise": NOISE, "dark noise": NOISE // 16}


@pytest.fixture(scope="module")
def run(tmp_path_factory, language_models):
    """It has a history and a real word model. Its head asks for far more than the arm may do."""
    folder = tmp_path_factory.mktemp("arm")
    shutil.copytree(language_models, folder, dirs_exist_ok=True)
    arm.write(folder / "arm.hdf5", map(arm.sweep, range(4)))
    (folder / "arm.yaml").write_text(arm.RECIPE)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        settings = [WORDS, "execution.history=2"]
        fit.main(["arm.yaml", *settings, "actions.relative_to=[0, 1]", "--out", "run"])
    return folder / "run"


@pytest.fixture(scope="module")
def reckless(run):
    return with_reckless_head(composer.load(run))


def with_reckless_head(loaded):
    loaded.policy.chunk_normalizer.middle += 1000
    return loaded


@pytest.fixture(scope="module")
def exported(reckless, tmp_path_factory):
    spec = reckless.policy.spec
    reckless.policy.spec = spec.model_copy(update={"fps": 30.0, "action_names": ["a", "b"]})
    write_onnx(reckless, folder := tmp_path_factory.mktemp("onnx"))
    return [onnxruntime.InferenceSession(folder / f"{name}.onnx") for name in ("text", "policy")]


class InProcess:
    def __init__(self, policy):
        self.policy = policy
        policy.reset()

    def decide(self, observation):
        steps = [self.policy.act(observation) for _ in range(3)]
        limited = any(step.limited for step in steps)
        return np.array([step.action for step in steps]), limited, bool(steps[0].held)


class Served:
    """Like openpi's clients, it never sends `reset`."""

    def __init__(self, policy):
        self.session = Session(policy)

    def decide(self, observation):
        message = {"observation/top": observation["images"]["top"]}
        message |= {"observation/state": observation["state"], "prompt": observation["instruction"]}
        reply = self.session.answer(message)
        return reply["actions"][:3], any(reply["trace"]["limited"]), bool(reply["trace"]["held"])


class Exported:
    def __init__(self, policy, graphs):
        self.text, (self.read, self.graph) = policy.text, graphs
        self.memory = {"memory": np.zeros(self.graph.get_outputs()[-1].shape, np.float32)}

    def run(self, observation):
        tokens = token_inputs(self.text, observation["instruction"])
        inputs = dict(zip(["sentence", "words"], self.read.run(None, tokens), strict=True))
        inputs |= {f"image.{camera}": image for camera, image in observation["images"].items()}
        inputs["state"] = observation["state"]
        inputs |= {"noise": np.zeros((6, 2), np.float32), "is_word": tokens["is_word"]}
        names = [output.name for output in self.graph.get_outputs()]
        return dict(zip(names, self.graph.run(None, inputs | self.memory), strict=True))

    def decide(self, observation):
        out = self.run(observation)
        self.memory = {"memory": out["next_memory"]}
        for name, faults in (("'state'", "state_faults"), ("Camera 'top'", "camera_faults")):
            if out[faults].any():
                assert not np.diff(out["actions"], axis=0).any()
                raise ValueError(name)
        return out["actions"][:3], out["limited"].any(), bool(out["held"])


@pytest.fixture(params=[InProcess, Served, Exported])
def robot(request, reckless):
    graphs = [request.getfixturevalue("exported")] if request.param is Exported else []
    return request.param(reckless, *graphs)


def drive(robot, decisions, joints=(1, 1), said=arm.SAID[0]):
    """The arm follows its commands exactly. Returns where it has been."""
    path = [np.float32(joints)]
    for _ in range(decisions):
        path += list(robot.decide(arm.seen(path[-1], said))[0])
    return np.array(path)


@pytest.mark.parametrize("kind", DEAD)
def test_a_dead_camera_is_refused_by_its_name(robot, kind):
    with pytest.raises(ValueError, match="Camera 'top'"):
        robot.decide(arm.seen([10, 5]) | {"images": {"top": DEAD[kind]}})


def test_a_frozen_camera_is_refused_but_a_robot_at_rest_is_not(robot):
    first = arm.seen([10, 5])
    for _ in range(5):
        robot.decide(first)
    with pytest.raises(ValueError, match="Camera 'top'"):
        for moved in range(0, 24, 6):
            robot.decide(first | {"state": np.float32([10 + moved, 5])})


@pytest.mark.parametrize("factor", [57.3, 1000, -1000])
def test_a_state_in_other_units_is_refused(robot, factor):
    observation = arm.seen([10, 5])
    robot.decide(observation | {"state": np.float32([75, -8])})
    with pytest.raises(ValueError, match="'state'"):
        robot.decide(observation | {"state": factor * observation["state"]})


def test_actions_keep_to_the_demonstrated_range_and_step_and_say_so(robot):
    path = drive(robot, 14)
    assert np.diff(path, axis=0).max(0) == pytest.approx(WIDENED * STEP, rel=1e-4)
    assert path[-1] == pytest.approx([63 + 0.05 * 61, 33 + 0.05 * 32])
    assert robot.decide(arm.seen(path[-1]))[1]


def test_a_lagging_robot_gets_no_jump_between_chunks(robot):
    before = robot.decide(arm.seen([10, 5]))[0]
    after = robot.decide(arm.seen(before[-1] - STEP))[0]
    assert after[0] - before[-1] == pytest.approx(WIDENED * STEP, rel=1e-4)


@pytest.mark.parametrize(("margin", "step"), [("1", 4), ("null", 1000)])
def test_a_user_can_widen_the_margin(run, margin, step):
    widened = with_reckless_head(composer.load(run, overrides=[f"execution.margin={margin}"]))
    assert widened.act(arm.seen([10, 5])).action[0] - 10 == pytest.approx(step, rel=0.02)


@pytest.mark.parametrize("said", ["lift the giraffe", "asdf qwer", "stop", ""])
def test_an_instruction_that_names_nothing_known_holds_the_robot_where_it_is(robot, said):
    assert np.array_equal(drive(robot, 3, [20, 9], said), np.tile([20, 9], (10, 1)))
    assert robot.decide(arm.seen([20, 9], said))[2]


@pytest.mark.parametrize("said", ["Please heave the RED block up!", "grab that banana"])
def test_a_new_wording_is_followed(robot, said):
    assert not robot.decide(arm.seen([20, 9], said))[2]


def test_stop_holds_the_last_command_and_the_trace_says_why(reckless):
    reckless.reset()
    trace = Trace(reckless, {})
    moving = trace.act(arm.seen([10, 5]), Intervention())
    stopped = trace.act(arm.seen([11, 5], "stop"), Intervention())
    assert np.array_equal(stopped.action, moving.action)
    first, second = trace.lines()
    assert first["limited"] == [0, 1] and "red block" in second["held"]


def test_served_and_exported_policies_use_their_history_as_one_in_process_does(run, tmp_path):
    """At a steady speed, the last decision's observation tells the same as the last step's."""
    loaded = composer.load(run, overrides=["execution.margin=null"])
    for weight in loaded.policy.head.parameters():
        torch.nn.init.normal_(weight, std=0.3)
    frames = [arm.seen([10, 5]) | {"state": np.float32([10, 5] + n * STEP)} for n in range(4)]
    wanted = [loaded.act(frame).action for frame in frames][-1]
    loaded.reset()
    assert np.abs(loaded.act(frames[3]).action - wanted).max() > 0.01
    write_onnx(loaded, tmp_path)
    graphs = [onnxruntime.InferenceSession(tmp_path / f"{n}.onnx") for n in ("text", "policy")]
    for robot in (Served(loaded), Exported(loaded, graphs)):
        robot.decide(frames[0])
        assert robot.decide(frames[3])[0][0] == pytest.approx(wanted, abs=1e-3)


def test_they_know_the_present_speed_of_an_arm_that_lags(workshop):
    """The last request tells only the mean speed since then. The last actions tell the rest."""
    targets = np.random.default_rng(0).uniform(0, 70, (8, 40, 2))
    paths = [np.array([*accumulate(some, lagging, initial=np.full(2, 35.0))]) for some in targets]
    given = iter(targets)
    arm.write("arm.hdf5", paths, lambda _: next(given), draw=None, said=[""])
    Path("arm.yaml").write_text(arm.RECIPE)
    fit.main(["arm.yaml", "execution.history=2", "execution.margin=null", "--out", "run"])
    loaded = composer.load("run")
    for weight in loaded.policy.head.parameters():
        torch.nn.init.normal_(weight, std=0.1)
    write_onnx(loaded, Path())
    graphs = [onnxruntime.InferenceSession(f"{name}.onnx") for name in ("text", "policy")]

    states, wanted = [np.float32([20, 50])], []
    for _ in range(4):
        wanted.append(loaded.act({"images": {}, "state": states[-1], "instruction": ""}).action)
        states.append(lagging(states[-1], wanted[-1]))
    session, exported = Session(loaded), Exported(loaded, graphs)
    for step in (0, 3):
        served = session.answer({"observation/state": states[step]})["actions"]
        drawn = exported.decide({"images": {}, "state": states[step], "instruction": ""})[0]
        np.testing.assert_allclose([served[0], drawn[0]], [wanted[step]] * 2, atol=1e-3)


def lagging(joints, target):
    return joints + (target - joints) / 2


def test_the_graph_also_runs_without_a_memory(reckless, exported):
    robot = Exported(reckless, exported)
    with_memory = robot.run(arm.seen([10, 5]))["actions"]
    robot.memory = {}
    assert np.array_equal(robot.run(arm.seen([10, 5]))["actions"], with_memory)


def test_the_server_and_the_graph_carry_the_rate_and_the_names(reckless, exported):
    served = metadata(reckless, RequestReader(reckless.policy.spec))
    stored = exported[1].get_modelmeta().custom_metadata_map
    for name, value in (("fps", 30), ("action_names", ["a", "b"])):
        assert served[name] == json.loads(stored[name]) == value


def test_a_velocity_is_held_at_zero_and_a_gripper_as_it_is(workshop):
    def speeds_and_gripper(joints):
        return np.column_stack([np.diff(joints[:, 0]), joints[1:, 1] > 15])

    time = np.linspace(0, 6, 40)
    paths = [np.column_stack([30 + 25 * np.sin(time + n), 30 * (time > 3)]) for n in range(4)]
    arm.write("arm.hdf5", paths, speeds_and_gripper, said=["lift the red block"])
    Path("arm.yaml").write_text(arm.RECIPE)
    fit.main(["arm.yaml", WORDS, "--out", "run"])
    loaded = composer.load("run")
    for gripper in (0, 1):
        loaded.reset()
        step = loaded.act(arm.seen([30, 30 * gripper], "stop"))
        assert step.held and step.action == pytest.approx([0, gripper], abs=0.1)


def test_an_absent_object_holds_the_robot_but_one_hidden_for_a_moment_does_not(
    make_policy, stub_text, plain_env, monkeypatch
):
    policy, _ = make_policy("execution.execute=1")
    envelope = policy.spec.bounds.model_copy(update={"sees_targets": True, "patience": 3})
    policy.set_envelope(envelope, torch.zeros(0, 8))
    in_view = iter([0, 1, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0])
    monkeypatch.setattr(
        policy.vision.selector, "score", lambda *_: torch.full((1, 14), 8.0 * next(in_view) - 4)
    )
    acting, frame = Agent(policy, stub_text), plain_env.reset(seed=0)[0]
    held = [acting.act(frame).held for _ in range(11)]
    assert [bool(reason) for reason in held] == [1, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0]
    assert held[0] == "nothing in view fits the instruction"
    assert acting.act(frame | {"instruction": "lift another"}).held


@pytest.mark.parametrize("said", ["lift the giraffe", "colourless ideas sleep", "stop"])
def test_the_default_policy_holds_still_when_told_nonsense(agent, env, said):
    observation, _ = env.reset(seed=3)
    agent.reset()
    for _ in range(10):
        step = agent.act(observation | {"instruction": said})
        assert step.held and step.action.tolist() == [0] * 6 + [1]
        observation, *_ = env.step(step.action)


def test_the_default_policy_holds_still_when_the_object_is_gone(agent, env):
    env.reset(seed=3, options={"task": "lift_red_block"})
    env.unwrapped.simulator.place("red block", np.array([5.0, -5.0]))
    agent.reset()
    assert "nothing in view" in agent.act(env.step(np.eye(7)[6])[0]).held

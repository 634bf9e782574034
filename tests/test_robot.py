"""What the LeRobot plugin does, tested without LeRobot: its batches, its traces and its pace."""

import json
import shlex
import shutil
from itertools import count
from pathlib import Path

import numpy as np
import pytest
import torch
from miniatures import dots

import composer
from composer import explain
from composer.robot import episode
from composer.robot.lerobot import Driver
from composer.system.errors import InputError

DELAY = ["execution.delay=1"]


@pytest.fixture
def run(unbroken, tmp_path, monkeypatch):
    """The tiny policy, as if its data had 30 frames a second."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(unbroken / "policy", "policy")
    respecify(fps=30)
    return "policy"


def respecify(**changes):
    config = json.loads((path := Path("policy/policy.json")).read_bytes())
    path.write_text(json.dumps(config | {"spec": config["spec"] | changes}))


def batch(*frames, task=None):
    """As LeRobot makes it. A robot's `task` is one text."""
    images = torch.from_numpy(np.stack([frame["images"]["top"] for frame in frames]))
    return {
        "observation.images.top": images.permute(0, 3, 1, 2).float() / 255,
        "observation.state": torch.from_numpy(np.stack([frame["state"] for frame in frames])),
        "task": [""] * len(frames) if task is None else task,
    }


def drive(driver, *episodes, task=None):
    with torch.inference_mode():
        steps = [driver.act(batch(*frames, task=task)) for frames in zip(*episodes, strict=True)]
    driver.reset()
    return torch.stack(steps, 1).numpy()


def tick(monkeypatch, seconds):
    """The episode's clock moves on by so much each time that it is read."""
    monkeypatch.setattr(episode, "perf_counter", count(0, seconds).__next__)


def test_each_row_acts_as_our_own_loop_does_under_real_time_chunking(run):
    given = drive(Driver(run, overrides=DELAY, seed=5), dots(0), dots(2))
    policy = composer.load(run, overrides=DELAY)
    for row, frames in enumerate([dots(0), dots(2)]):
        policy.reset(5 + row)
        expected = [policy.act({**frame, "instruction": ""}).action for frame in frames]
        assert np.array_equal(given[row], expected)


@pytest.mark.parametrize("action_repeat", [1, 2])
def test_the_printed_command_opens_what_the_robot_did(run, capsys, action_repeat):
    respecify(action_repeat=action_repeat)
    driver = Driver(run, overrides=DELAY, traces="my traces")
    drive(driver, dots(0))
    (sent,) = drive(driver, dots(1) + dots(1)[::-1])
    *_, command = capsys.readouterr().out.splitlines()
    _, _, _, *words = shlex.split(command.removeprefix("Trace: "))
    assert words[-1].endswith("episode_0001.jsonl")
    if action_repeat == 1:
        explain.main([*words, "--device", "cpu"])
        assert Path(words[-1]).read_text() == Path("policy/explain-1/trace.jsonl").read_text()
    both = composer.explain_episode(run, trace=words[-1], drop_slots=[0], from_step=3, device="cpu")
    assert np.array_equal([step.action for step in both.trace.steps], sent)
    assert both.intervention.steps[3].planned_at == 3 and 0 not in both.intervention.steps[3].slots
    assert both.trace.outcome == "robot's episode" and "Warning" not in capsys.readouterr().out


def test_other_decisions_than_the_robots_are_not_passed_off_as_its_own(run, capsys):
    drive(Driver(run, traces="traces"), dots(0))
    (trace,) = Path("traces").glob("*/*.jsonl")
    steps = [json.loads(line) for line in trace.read_text().splitlines()]
    steps[3]["action"][0] += 1
    trace.write_text("\n".join(map(json.dumps, steps)))
    opened = composer.explain_episode(run, trace=trace).trace
    assert opened.outcome == "not what the robot did, from step 3 on"
    assert "Warning: from step 3" in capsys.readouterr().out
    trace.with_suffix(".zip").unlink()
    with pytest.raises(InputError, match=r"keep its \.zip beside it"):
        composer.explain_episode(run, trace=trace)


def test_a_dead_camera_stops_the_robot_and_the_trace_says_so(run):
    driver, frames = Driver(run, traces="traces"), dots(0)
    frames[4]["images"]["top"][:] = 0
    with pytest.raises(InputError, match="'top' is blank"):
        drive(driver, frames)
    driver.reset()
    opened = composer.explain_episode(run, trace=next(Path("traces").glob("*/*.jsonl"))).trace
    assert len(opened.steps) == 4 and "'top' is blank" in opened.outcome


def test_an_endless_episode_is_traced_only_at_its_start(run, monkeypatch):
    monkeypatch.setattr(episode, "LONGEST_TRACE", 0.1)
    traced, untraced = (drive(Driver(run, traces=to), dots(0)) for to in ("traces", None))
    assert np.array_equal(traced, untraced)
    assert len(next(Path("traces").glob("*/*.jsonl")).read_text().splitlines()) == 3


def test_a_loop_that_runs_too_fast_is_stopped_but_a_simulator_is_not(run, monkeypatch):
    driver = Driver(run)
    tick(monkeypatch, 0.005)
    drive(driver, dots(0))
    with pytest.raises(InputError, match="Pass --fps=30"):
        drive(driver, dots(0), task="")
    driver.reset()


def test_a_policy_that_keeps_the_robot_waiting_names_the_delay(run, monkeypatch, capsys):
    driver = Driver(run)
    tick(monkeypatch, 0.04)
    monkeypatch.setattr("composer.runtime.planner.perf_counter", count(0, 0.05).__next__)
    drive(driver, dots(0), task="")
    said = capsys.readouterr().out
    assert "took 50 ms. Override execution.delay=2" in said and "The loop ran at" in said


def test_a_missing_camera_or_task_is_named(run):
    envelope = json.loads(Path("policy/policy.json").read_bytes())["spec"]["envelope"]
    respecify(has_language=True, envelope=envelope | {"only_instruction": None})
    driver, given = Driver(run), batch(dots(0)[0])
    with pytest.raises(InputError, match="--task"):
        driver.act(given)
    given["observation.images.webcam"] = given.pop("observation.images.top")
    with pytest.raises(InputError, match=r"needs observation\.images\.top.*webcam.*rename_map"):
        driver.act(given)

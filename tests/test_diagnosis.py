"""Each cause of failure is told from a trace and the demonstrations, here in a painted world."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from miniatures import dots
from PIL import Image

from composer import diagnose
from composer.diagnosis import rules
from composer.diagnosis.advice import advice, grouped, untold
from composer.diagnosis.attempt import Attempt, Look
from composer.diagnosis.digest import (
    DIGEST,
    Demonstration,
    Digest,
    Grasp,
    View,
    read_digest,
    small_jpeg,
)
from composer.diagnosis.grasps import Gripper, closings, find_grippers
from composer.diagnosis.things import Thing, learn_words
from composer.policy.config import read_stored
from composer.policy.envelope import Column, Envelope
from composer.policy.spec import Spec
from composer.robot.lerobot import Driver
from composer.system.errors import InputError

COLOURS = {"red": (220, 30, 30), "blue": (30, 30, 220), "green": (30, 200, 30)}
THINGS = {name: Thing(name=name, colour=rgb, area=1 / 64) for name, rgb in COLOURS.items()}
GRIPPER = Gripper(command=1, fingers=1, commands=(-1, 1), openings=(0, 1))
SPEC = Spec(
    cameras={"top": (32, 32)},
    state=2,
    action=2,
    skills=[],
    sentence_width=1,
    word_width=1,
    envelope=Envelope.unbounded(2, 2, ["top"]).model_copy(
        update={"state": [Column(low=0, high=1)] * 2}
    ),
)
STEPS = 60
ONWARDS = np.linspace(0, 1, STEPS)


def scene(shown=("red", "blue"), table=200):
    image, masks = np.full((32, 32, 3), table, np.uint8), np.zeros((len(shown), 32, 32), np.uint8)
    for slot, name in enumerate(shown):
        image[4:8, 8 * slot : 8 * slot + 4] = COLOURS[name]
        masks[slot, 4:8, 8 * slot : 8 * slot + 4] = 255
    return image, masks


def demonstration(number, colour, shown):
    views = [
        View(step=10 * n, state=[n / 2, 1], jpeg=small_jpeg(scene(shown)[0])) for n in range(3)
    ]
    return Demonstration(episode=number, instruction=f"lift the {colour} one", views=views)


DEMONSTRATED = Digest(
    demonstrations=[
        demonstration(3, "blue", ("green", "blue")),
        demonstration(7, "red", ("red", "blue")),
    ],
    words=["lift", "the", "red", "blue", "one"],
    meanings=THINGS,
    grippers=[GRIPPER],
    # Far out it closes to grasp, and near its start to push.
    grasps=[Grasp(gripper=0, state=[x, 1], caught=x > 0.3) for x in (0.1, 0.6) for _ in range(5)],
)


def attempt(shown=("red", "blue"), chosen=0, table=200, path=ONWARDS, closes=STEPS, shut=STEPS):
    """The fingers close at step `closes`, on something until step `shut`."""
    time = np.arange(STEPS)
    fingers = np.select([time <= closes, time < shut], [1, 0.5], 0)
    looks = [Look(n, *scene(shown, table), [], [chosen], "") for n in range(0, STEPS, 5)]
    actions = np.column_stack([path, np.where(time < closes, 1, -1)])
    return Attempt(0, "lift the red one", np.column_stack([path, fingers]), actions, 10, looks)


@pytest.mark.parametrize(
    ("episode", "cause", "step", "evidence"),
    [
        (attempt(table=90), rules.UNFAMILIAR, 0, "these colours"),
        (attempt(shown=("green", "blue")), rules.NOT_SEEN, 0, "No slot showed the red"),
        (attempt(chosen=1), rules.ANOTHER, 0, "colour #1e1edc and not the red"),
        (attempt(closes=30, shut=31), rules.GRASP, 30, "closed on nothing"),
        (attempt(closes=30, shut=45), rules.GRASP, 45, "slipped"),
        (attempt(path=np.minimum(3 * ONWARDS, 1)), rules.STALLED, 19, "came to a stop"),
        (attempt(path=np.sin(20 * ONWARDS) / 2), rules.STALLED, 8, "kept coming back"),
        (attempt(closes=30), rules.UNKNOWN, 59, "under way"),
        (attempt(closes=5, shut=6), rules.UNKNOWN, 59, "under way"),
    ],
)
def test_each_cause_is_told_with_its_step(episode, cause, step, evidence):
    found = rules.Rules(SPEC, DEMONSTRATED).cause_of(episode)
    assert found.cause == cause and evidence in found.evidence
    assert found.step == pytest.approx(step, abs=2)


def test_carrying_the_object_that_was_named_second_is_a_wrong_choice():
    episode = attempt(closes=30)
    looks = [replace(look, chosen=[0, 1]) for look in episode.looks]
    for look in looks[8:]:  # The blue one is lifted.
        for array in (look.image[:, 8:12], look.masks[1]):
            array[:] = np.roll(array, 10, axis=0)
    judge = rules.Rules(SPEC, DEMONSTRATED)
    wrong, right = (
        judge.cause_of(replace(episode, instruction=f"put the {a} one on the {b} one", looks=looks))
        for a, b in [("red", "blue"), ("blue", "red")]
    )
    assert wrong == (rules.ANOTHER, 30, "It took the blue and not the red.")
    assert right.cause == rules.UNKNOWN


def test_without_demonstrations_only_stalls_and_refusals_are_told():
    judge = rules.Rules(SPEC, None)
    assert judge.cause_of(attempt(chosen=1)).cause == rules.UNKNOWN
    assert judge.cause_of(attempt(path=0 * ONWARDS)).cause == rules.STALLED
    assert judge.cause_of(attempt(), "Camera 'top' is blank.").cause == rules.UNFAMILIAR
    assert "composer.diagnose" in untold(SPEC, None)[0] and not untold(SPEC, DEMONSTRATED)


def test_a_policy_without_slots_or_a_gripper_gets_the_other_causes():
    digest = DEMONSTRATED.model_copy(update={"meanings": {}, "grippers": [], "grasps": []})
    plain = attempt(chosen=1, closes=30, shut=31)
    assert rules.Rules(SPEC, digest).cause_of(plain).cause == rules.UNKNOWN
    stuck = replace(plain, states=0 * plain.states)
    assert rules.Rules(SPEC, digest).cause_of(stuck).cause == rules.STALLED
    assert len(untold(SPEC, digest)) == 2


def test_the_nearest_demonstration_is_of_the_same_task_and_at_a_like_state():
    likeness = rules.Rules(SPEC, DEMONSTRATED).likeness
    shown, view = likeness.nearest("raise the red one", np.array([0.55, 1]), scene()[0])
    assert (shown.episode, view.step) == (7, 10)


def test_a_word_asks_for_the_object_that_is_chosen_whenever_it_is_said():
    lifts = [(f"lift the {name} block", [THINGS[name]]) for name in COLOURS for _ in range(6)]
    towers = [("build a tower from the red block", [THINGS["red"]])] * 5
    assert learn_words([*lifts, *towers]) == THINGS
    assert learn_words([("", [THINGS["blue"]])] * 5) == {"": THINGS["blue"]}


def test_the_fingers_are_found_in_the_state_whichever_way_they_count(make_policy):
    episode, noise = attempt(closes=20, shut=40), np.random.default_rng(0)
    states, actions = noise.random((STEPS, 15)), noise.random((STEPS, 7))
    actions[:, 6] = states[:, 14] = episode.actions[:, 1]
    states[:, 3] = 100 - 80 * episode.states[:, 1]
    (gripper,) = find_grippers(make_policy()[0], states, actions)
    assert (gripper.command, gripper.fingers, gripper.openings) == (6, 3, (100, 20))
    assert closings(gripper, states, actions, fps=10) == [(20, True, 40)]


def test_the_advice_is_about_the_largest_group_and_names_words_that_fail():
    def entry(number, cause, kind, said):
        facts = {"episode": number, "cause": cause, "kind": kind, "instruction": said}
        return facts | {"success": not cause}

    failures = [entry(0, rules.GRASP, "lift", "lift the red one")]
    failures += [entry(n, rules.STALLED, "pour", "now decant the red one") for n in (1, 2, 3)]
    successes = [entry(n, "", "lift", "now lift the red one") for n in (4, 5, 6)]
    groups = grouped(failures)
    assert [group["tasks"] for group in groups] == [{"pour": [1, 2, 3]}, {"lift": [0]}]
    largest, remedy, words = advice(groups, failures + successes, DEMONSTRATED)
    assert "stalled or circling, in 3 of 4" in largest and "demonstrations of 'pour'" in remedy
    assert "decant (3 of 3)" in words and "now" not in words


@pytest.fixture
def robot(unbroken, tmp_path, monkeypatch):
    """The arguments for a robot's two episodes, of which the second stands still."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(unbroken, "run")
    driver = Driver("run", traces="traces")
    for frames in (dots(0), dots(1)[:1] * 30):
        for frame in frames:
            image = torch.from_numpy(frame["images"]["top"]).permute(2, 0, 1)[None] / 255
            seen = {"observation.state": torch.from_numpy(frame["state"])[None]}
            driver.act(seen | {"observation.images.top": image, "task": "<b>push</b> it"})
        driver.reset()
    (folder,) = Path("traces").iterdir()
    return ["run", "--traces", str(folder), "--device", "cpu"]


def test_a_robots_failure_is_diagnosed_without_the_demonstrations(robot, capsys):
    diagnose.main([*robot, "--failed", "1"])
    results = json.loads(Path("run/diagnosis/failures.json").read_bytes())
    success, failure = results["per_episode"]
    assert "cause" not in success and (failure["cause"], failure["failed_at"]) == (rules.STALLED, 0)
    nearest = failure["nearest_demonstration"]
    assert (nearest["episode"], nearest["step"]) == (1, 0)
    assert Image.open(Path("run/diagnosis", nearest["picture"])).size == (68, 32)
    page = Path("run/diagnosis/failures.html").read_text()
    assert "Demonstration 1, step 0" in page and "&lt;b&gt;push" in page and "<b>push" not in page
    assert "Largest group: stalled or circling" in capsys.readouterr().out

    for arguments, message in [([], "together"), (["--failed", "2"], "has no episode 2")]:
        with pytest.raises(InputError, match=message):
            diagnose.main([*robot, *arguments])
    next(Path("traces").glob("*/episode_0001.npz")).write_bytes(b"cut short")
    with pytest.raises(InputError, match="episode_0001"):
        diagnose.main([*robot, "--failed", "1"])


def test_an_older_run_gets_its_digest_from_its_data(unbroken, tmp_path):
    run = shutil.copytree(unbroken, tmp_path / "run", ignore=shutil.ignore_patterns(DIGEST))
    with pytest.raises(InputError, match=r"data\.root=PATH"):
        diagnose.main([str(run), f"data.root={tmp_path / 'gone'}"])
    diagnose.main([str(run), f"data.root={unbroken.parent / 'dots.zarr'}", "--device", "cpu"])
    assert (run / DIGEST).read_bytes() == (unbroken / DIGEST).read_bytes()


def test_a_stored_digest_opens_and_a_damaged_or_foreign_one_is_refused(tmp_path):
    tests = Path(__file__).parent
    stored = (tests / "samples/demonstrations-1.json").read_text()
    spec = read_stored(tests / "stored/format-3").spec
    (tmp_path / DIGEST).write_text(stored)
    first = read_digest(tmp_path / "policy", spec).demonstrations[0].views[0]
    assert abs(first.image - dots(0)[0]["images"]["top"].astype(int)).mean() < 8
    with pytest.raises(InputError, match="another policy"):
        read_digest(tmp_path, SPEC)
    for old, new, message in [('"format":1', '"format":2', "Upgrade"), ("_9j_", "AAAA", "damaged")]:
        (tmp_path / DIGEST).write_text(stored.replace(old, new))
        with pytest.raises(InputError, match=message):
            read_digest(tmp_path, spec)

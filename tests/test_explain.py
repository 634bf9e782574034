import json
import re
import tracemalloc
from dataclasses import replace

import av
import numpy as np
import pytest
import torch
from PIL import Image

import composer
from composer import explain, record
from composer.evaluation.episodes import replay
from composer.runtime.agent import Agent
from composer.system.errors import InputError
from composer.system.fonts import pillow_font
from composer.trace import spool
from composer.trace.page import write_page
from composer.trace.picture import draw_trace
from composer.trace.timeline import timeline
from composer.trace.trace import Intervention
from composer.trace.video import GUTTER, HEIGHT, caption, write_video

AWKWARD = """</script><img src=x onerror="alert('!')"> 빨간 블록을 들어 {{ 1 }}"""
AWKWARD_NAME = r"<b>$\x{$ 컵"


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture(scope="module")
def explained(trained, tmp_path_factory):
    out = tmp_path_factory.mktemp("explained")
    change = [
        "--force-skill",
        "yaw",
        "--drop-slot",
        "3",
        "--instruction",
        AWKWARD,
        "--from-step",
        "6",
    ]
    explain.main([str(trained), "--episode", "1", *change, "--out", str(out)])
    return out


def test_the_original_is_the_episode_that_was_evaluated(explained, trained):
    assert lines(explained / "trace.jsonl") == lines(trained / "traces/episode_0001.jsonl")


def test_an_intervention_begins_at_its_step_and_the_head_carries_it_out(explained):
    original, changed = lines(explained / "trace.jsonl"), lines(explained / "intervention.jsonl")
    assert changed[:6] == original[:6] and changed[6]["planned_at"] == 6
    assert all(
        s["skill"] == "yaw" and 3 not in s["slots"] and s["instruction"] == AWKWARD
        for s in changed[6:]
    )
    assert np.abs([step["action"][5] for step in changed[6:]]).mean() > 0.1


def test_the_video_has_a_frame_for_each_step(explained):
    with av.open(explained / "trace.mp4") as video:
        assert sum(1 for _ in video.decode()) == len(lines(explained / "trace.jsonl"))


def test_a_recorded_episode_is_set_against_its_demonstration(
    trained, tmp_path_factory, tmp_path, capsys, visit
):
    recording = tmp_path_factory.mktemp("data") / "my démos"
    record.main(["tabletop-v1", "--episodes", "3", "--out", str(recording)])
    explain.main(
        [
            str(trained / "policy"),
            "--data",
            str(recording),
            "--episode",
            "2",
            "--out",
            str(tmp_path),
        ]
    )
    episode = composer.open_dataset(recording)[2]
    assert [s["demonstrated_action"] for s in lines(tmp_path / "trace.jsonl")] == [
        f["action"].tolist() for f in episode
    ]
    printed = capsys.readouterr().out
    assert episode[0]["instruction"] in printed and re.search(r" #\d", printed)
    assert visit(tmp_path / "trace.html").locator(".plot .demonstrated").count() == 7


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--force-skill", "move upp"], "Did you mean 'move up'"),
        (["--drop-slot", "16"], "has 16 slots"),
        (["--drop-slot", "giraffe"], "No slot is named 'giraffe'.*robot"),
        (["--drop-slot", "1", "--from-step", "500"], "Lower --from-step"),
    ],
)
def test_an_impossible_intervention_is_refused(trained, tmp_path, arguments, expected):
    with pytest.raises(InputError, match=expected):
        explain.main([str(trained), *arguments, "--out", str(tmp_path / "out")])
    assert not list(tmp_path.iterdir())


def test_scrubbing_changes_what_is_shown(explained, visit):
    page, steps = visit(explained / "trace.html"), lines(explained / "trace.jsonl")

    def shown():
        canvases = page.locator(".card:first-child canvas")
        return canvases.evaluate_all("all => all.map(canvas => canvas.toDataURL())")

    first = shown()
    page.locator("#scrubber").fill("9")
    assert len(first) == 5 and all(a != b for a, b in zip(first, shown(), strict=True))
    assert steps[9]["skill"] in page.locator(".inputs").first.inner_text()
    for key, step in [
        ("ArrowRight", 10),
        ("ArrowLeft", 9),
        ("ArrowUp", 8),
        ("Home", 0),
        ("ArrowDown", 4),
    ]:
        page.keyboard.press(key)
        assert page.locator("#clock").inner_text().startswith(f"step {step} /")


def test_an_awkward_instruction_shows_as_text_even_on_a_phone(explained, visit):
    page = visit(explained / "trace.html")
    page.set_viewport_size({"width": 360, "height": 700})
    page.locator("#scrubber").fill("6")
    inputs = page.locator(".inputs").last.inner_text()
    assert AWKWARD in inputs and "yaw (forced)" in inputs
    assert re.search(r"\w #3 could not be chosen", inputs)
    assert page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_policy_without_slots_says_that_dense_features_reached_it(
    make_policy, stub_text, recording, tmp_path, visit
):
    agent = Agent(make_policy("selector.kind=global")[0], stub_text)
    trace = replay(agent, composer.open_dataset(recording)[0], 0, Intervention(instruction=AWKWARD))
    write_page({"Episode": trace}, tmp_path / "page.html")
    page = visit(tmp_path / "page.html")
    assert page.title() == page.locator("h1").inner_text() == AWKWARD
    inputs = page.locator(".inputs").inner_text()
    assert "Dense features\nstatic" in inputs and "Slots" not in inputs and "Steadied" not in inputs
    trace.save(tmp_path / "trace")
    assert np.load(tmp_path / "trace.npz")["masks"].shape[1:] == (0, 128, 128)
    draw_trace(trace, tmp_path / "trace.png")


@pytest.fixture
def named(make_policy, stub_text, recording, monkeypatch):
    """A trace with slots in two cameras. Every other slot has an awkward name."""
    settings = ["world.kind=slot_attention", "world.cameras=2", "world.slots=3"]
    settings += ["data.cameras=[static, wrist]", "selector.k=2", "selector.empty=false"]
    policy, _ = make_policy(*settings, names=["robot", AWKWARD_NAME])
    names = torch.tensor([[1, -1, 1, -1, 1, -1]])
    monkeypatch.setattr(policy.vision.world_model.extractor, "names", lambda _: names)
    return replay(Agent(policy, stub_text), list(composer.open_dataset(recording)[0])[:6], 0)


def test_the_files_hold_names_and_each_cameras_own_masks(named, tmp_path):
    named.save(tmp_path / "trace")
    arrays, step = np.load(tmp_path / "trace.npz"), named.steps[4]
    assert lines(tmp_path / "trace.jsonl")[4]["slot_names"] == [AWKWARD_NAME, ""] * 3
    assert arrays["format"] == 1
    assert arrays["slot_cameras"].tolist() == ["static"] * 3 + ["wrist"] * 3
    assert np.array_equal(arrays["masks"][1], np.rint(255 * step.masks))
    assert np.array_equal(arrays["masks.wrist"][1], np.rint(255 * step.camera_masks["wrist"][3:]))
    assert np.array_equal(
        arrays["images.wrist"][1], named.moments[4].observation["images"]["wrist"]
    )


def test_names_stay_text_and_every_cameras_choice_is_shown(named, tmp_path, visit):
    labels = [f"slot #{n}" if n % 2 else f"{AWKWARD_NAME} #{n}" for n in named.steps[0].slots]
    static, wrist = labels[:2], labels[2:]
    assert f"{', '.join(static)} in static; {', '.join(wrist)} in wrist" in timeline("", named)
    draw_trace(named, tmp_path / "trace.png")  # As mathematics, the name would not parse.
    write_video(named, tmp_path / "trace.mp4")
    with av.open(tmp_path / "trace.mp4") as video:
        assert video.streams.video[0].codec_context.width == 4 * (HEIGHT + GUTTER)

    write_page({"Episode": named}, tmp_path / "page.html")
    page = visit(tmp_path / "page.html")
    inputs = page.locator(".inputs").inner_text()
    assert f"{' and '.join(static)}; nothing else of “static”" in inputs
    assert f"{' and '.join(wrist)}; nothing else of “wrist”" in inputs
    assert page.locator("canvas.slots").count() == 2 and page.locator("b").count() == 0
    assert f"{AWKWARD_NAME} #4" in page.locator(".chart li").all_inner_texts()


JOINTS = ["x", "y", "z", "épaule", "локоть", "yaw", "gripper"]


@pytest.fixture
def overruled(make_policy, stub_text, recording, monkeypatch):
    """Data at 15 frames a second. A limit acts at steps 1 and 2, and the robot is held at 4."""
    policy, _ = make_policy("selector.kind=global")
    names = {"state_names": [f"q{n}" for n in range(15)], "action_names": JOINTS, "fps": 15.0}
    policy.spec = policy.spec.model_copy(update=names)
    agent = Agent(policy, stub_text)
    act, events = agent.act, iter([{}, *[{"limited": (3, 4)}] * 2, {}, {"held": "no giraffe"}])
    calm = {"limited": (), "held": ""}
    monkeypatch.setattr(agent, "act", lambda *given: replace(act(*given), **calm | next(events)))
    return replay(agent, composer.open_dataset(recording)[0][:5], 0)


def test_the_files_carry_limits_holds_names_and_the_rate(overruled, tmp_path):
    overruled.save(tmp_path / "trace")
    steps, arrays = lines(tmp_path / "trace.jsonl"), np.load(tmp_path / "trace.npz")
    assert [step["limited"] for step in steps] == [[], [3, 4], [3, 4], [], []]
    assert steps[1]["limited_names"] == ["épaule", "локоть"] and steps[4]["held"] == "no giraffe"
    assert np.argwhere(arrays["limited"]).tolist() == [[1, 3], [1, 4], [2, 3], [2, 4]]
    assert arrays["held"].tolist() == [False] * 4 + [True]
    for source in (steps[0], arrays):
        assert source["fps"] == 15 and list(source["action_names"]) == JOINTS
        assert source["state_names"][14] == "q14"


def test_every_view_shows_limits_and_holds_by_name(overruled, tmp_path, visit):
    text = timeline("Episode", overruled)
    assert "at 15 a second" in text and "held still: no giraffe" in text
    assert "limited: épaule (2 of 4 steps), локоть (2 of 4 steps)" in text
    assert caption(overruled, 1)[2] == "limited: épaule, локоть"
    write_video(overruled, tmp_path / "trace.mp4")
    with av.open(tmp_path / "trace.mp4") as video:
        assert video.streams.video[0].average_rate == 15
    draw_trace(overruled, tmp_path / "trace.png")
    assert (np.array(Image.open(tmp_path / "trace.png"))[..., :3] == (179, 71, 0)).all(-1).any()

    write_page({"Episode": overruled}, tmp_path / "page.html")
    page = visit(tmp_path / "page.html")
    assert "épaule" in page.locator(".chart li").all_inner_texts()
    assert "q14" in page.locator(".inputs").inner_text()
    for step, alert in [(0, ""), (1, "Limited: épaule, локоть"), (4, "Held still: no giraffe")]:
        page.locator("#scrubber").fill(str(step))
        assert page.locator(".alert").inner_text() == alert


def test_accents_and_cyrillic_are_not_drawn_as_boxes():
    letters = "éñßžЖλ\U0010fffd"  # No font has the last one.
    font = pillow_font(letters, 20)
    assert len({bytes(font.getmask(letter)) for letter in letters}) == len(letters)


def test_a_policy_without_a_camera_gets_every_file(make_policy, stub_text, tmp_path, visit):
    seeing, recipe = make_policy("selector.kind=global")
    policy = type(seeing)(recipe.model, seeing.spec.model_copy(update={"cameras": {}}), {})
    frames = [
        {"images": {}, "state": np.full(15, t / 9), "action": np.zeros(7), "instruction": "go"}
        for t in range(6)
    ]
    trace = replay(Agent(policy, stub_text), frames, 0)
    trace.save(tmp_path / "trace")
    arrays = np.load(tmp_path / "trace.npz")
    assert arrays["images"].shape == (2, 0, 0, 3) and arrays["masks"].shape == (2, 0, 0, 0)
    draw_trace(trace, tmp_path / "trace.png")
    write_video(trace, tmp_path / "trace.mp4")
    write_page({"Episode": trace}, tmp_path / "page.html")
    page = visit(tmp_path / "page.html")
    assert page.locator("canvas").count() == 0 and page.locator(".plot .demonstrated").count() == 7


def test_a_long_episode_holds_no_images_in_memory_and_its_page_thins_them(
    make_policy, stub_text, recording, tmp_path, monkeypatch, visit
):
    monkeypatch.setattr(spool, "BYTES_IN_MEMORY", 1)
    monkeypatch.setattr("composer.trace.page.MOST_PICTURED", 10)
    agent = Agent(make_policy()[0], stub_text)
    frames = composer.open_dataset(recording)[0][:20] * 5
    replay(agent, frames[:5], 0)  # The first decisions import and cache things.
    tracemalloc.start()
    trace = replay(agent, frames, 0)
    trace.save(tmp_path / "trace")
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held / len(frames) < frames[0]["images"]["static"].nbytes / 5
    assert np.array_equal(np.load(tmp_path / "trace.npz")["images"][24], trace.scene(96))
    assert np.array_equal(trace.scene(96), frames[96]["images"]["static"])

    write_page({"Long": trace}, tmp_path / "page.html")
    page = visit(tmp_path / "page.html")
    page.locator("#scrubber").fill("97")
    camera, slots, *_ = page.locator("figcaption").all_inner_texts()
    assert camera.endswith("at step 90") and "at step 80" in slots


@pytest.mark.parametrize("steady", [True, False])
def test_the_page_says_whether_slots_were_steadied(
    make_policy, stub_text, recording, tmp_path, visit, steady
):
    policy, _ = make_policy("world.kind=distilled", f"world.steady={steady}", names=["robot"])
    trace = replay(Agent(policy, stub_text), [composer.open_dataset(recording)[0][0]], 0)
    write_page({"Episode": trace}, tmp_path / "page.html")
    inputs = visit(tmp_path / "page.html").locator(".inputs").inner_text()
    assert ("by where it shows the robot" in inputs) == steady


def test_a_page_of_360_calvin_steps_is_under_10_megabytes(
    outside_data, make_policy, stub_text, tmp_path
):
    frames = [
        frame
        for episode in composer.open_dataset(outside_data / "calvin/sample")
        for frame in episode
    ]
    small, recipe = make_policy("world.coverage=0.4")
    policy = type(small)(
        recipe.model, small.spec.model_copy(update={"cameras": {"static": (200, 200)}}), {}
    )
    images = np.array([frame["images"]["static"] for frame in frames[::8]])
    policy.vision.world_model.extractor.background.prime(torch.from_numpy(images), 0.4, 0.01)
    write_page({"Long": replay(Agent(policy, stub_text), frames[:360], 0)}, tmp_path / "page.html")
    assert 1e6 < (tmp_path / "page.html").stat().st_size < 10e6

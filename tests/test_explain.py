import json
import shutil

import av
import numpy as np
import pytest
import torch
from playwright.sync_api import sync_playwright

import composer
from composer import explain, report
from composer.errors import InputError
from composer.evaluation.episodes import replay
from composer.runtime import Agent
from composer.trace.page import write_page
from composer.trace.trace import Intervention

AWKWARD = """</script><img src=x onerror="alert('!')"> 빨간 블록을 들어 {{ 1 }}"""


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


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    quiet = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=quiet)


@pytest.fixture
def visit(browser):
    """Opens a file, and fails the test on any console error or any request for another."""
    page, problems = browser.new_page(), []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", problems.append)

    def open_file(path):
        allowed = ("data:", path.as_uri())
        page.on("request", lambda r: r.url.startswith(allowed) or problems.append(r.url))
        page.goto(path.as_uri())
        page.wait_for_selector(".card")
        return page

    yield open_file
    page.close()
    assert problems == []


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
    trained, recording, tmp_path, capsys, visit
):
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
    assert episode[0]["instruction"] in printed and "slots" in printed
    assert visit(tmp_path / "trace.html").locator("polyline[stroke-dasharray]").count() == 7


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--force-skill", "move upp"], "Did you mean 'move up'"),
        (["--drop-slot", "14"], "has 14 slots"),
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
        card = page.locator(".card").first
        return card.locator("canvas").evaluate_all("all => all.map(canvas => canvas.toDataURL())")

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
    assert (
        AWKWARD in inputs and "yaw (forced)" in inputs and "slots 3 could not be chosen" in inputs
    )
    assert page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_policy_without_slots_says_that_the_whole_view_reached_it(
    make_policy, stub_text, recording, tmp_path, visit
):
    agent = Agent(make_policy("selector.kind=global")[0], stub_text)
    trace = replay(agent, composer.open_dataset(recording)[0], 0, Intervention(instruction=AWKWARD))
    write_page({"Episode": trace}, tmp_path / "page.html")
    page = visit(tmp_path / "page.html")
    assert page.title() == page.locator("h1").inner_text() == AWKWARD
    assert "Whole views\nstatic" in page.locator(".inputs").inner_text()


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
    policy.world.background.prime(torch.from_numpy(images), 0.4, 0.01)
    write_page({"Long": replay(Agent(policy, stub_text), frames[:360], 0)}, tmp_path / "page.html")
    assert 1e6 < (tmp_path / "page.html").stat().st_size < 10e6


def test_reports_stand_side_by_side_with_failures_first_and_working_links(trained, tmp_path, visit):
    other = shutil.copytree(
        trained, tmp_path / "run #2", ignore=shutil.ignore_patterns("policy", "checkpoints")
    )
    report.main([str(trained), str(other), "--out", str(tmp_path / "both.html")])
    page = visit(tmp_path / "both.html")
    assert page.locator(".card").count() == 2
    outcomes = page.locator(".card").last.locator(".badge").all_inner_texts()
    assert outcomes == sorted(outcomes) and outcomes[0] == "failure"
    link = page.locator(".card").last.locator("a").first.evaluate("link => link.href")
    assert link.startswith((other / "traces").as_uri()) and link.endswith(".html")

"""What a trace's page shows at a glance, in Chromium and in Firefox."""

import re
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from browser import LAPTOP, PHONE, in_both_browsers

import composer
from composer.evaluation.episodes import replay
from composer.runtime.agent import Agent
from composer.runtime.masks import Masks
from composer.trace.page import write_page
from composer.trace.slots import NO_SLOT
from composer.trace.trace import Intervention, Trace

SIDE, SLOTS = 64, 14
RUN = "<b>première</b>"
BOXES = "all => all.map(node => node.getBoundingClientRect().toJSON())"


def frames(count):
    image = np.random.default_rng(0).integers(255, size=(SIDE, SIDE, 3), dtype=np.uint8)
    return [
        {"images": {"static": image}, "state": np.full(15, time / 50), "instruction": "stack"}
        for time in range(count)
    ]


def played(agent, count, **changes):
    agent.reset(0)
    trace = Trace(agent, {"success": not changes})
    for frame in frames(count):
        trace.act(frame, Intervention(**changes))
    return trace


def rewrite(trace, change):
    """Replaces the fields of each step by those that `change(time)` gives."""
    trace.moments = [
        moment._replace(step=replace(moment.step, **change(time)))
        for time, moment in enumerate(trace.moments)
    ]


def boxes(page, selector):
    return page.locator(selector).evaluate_all(BOXES)


@pytest.fixture
def make_agent(make_policy, stub_text):
    def make(*overrides, side=SIDE):
        policy, _ = make_policy(*overrides, sizes={"static": (side, side)})
        policy.run_name = RUN
        return Agent(policy, stub_text)

    return make


@pytest.fixture
def show(visit, tmp_path):
    def open_page(*traces, step=0):
        write_page({f"Episode {n}": trace for n, trace in enumerate(traces)}, tmp_path / "p.html")
        return visit(tmp_path / "p.html", f"#step={step}")

    return open_page


@in_both_browsers
def test_a_comparison_is_in_view_at_once_on_one_axis_that_shows_its_forced_stretch_and_its_end(
    make_agent, show
):
    agent = make_agent()
    page = show(played(agent, 10), played(agent, 20, force_skill="yaw", from_step=4), step=15)
    plots = boxes(page, ".plot")
    assert len({(plot["left"], plot["width"]) for plot in plots}) == 1

    def steps_under(selector):
        (box,) = boxes(page, selector)
        edges = np.array([box["left"], box["right"]]) - plots[0]["left"]
        return (20 * edges / plots[0]["width"]).round().tolist()

    assert page.inner_text(".axis").split() == ["Step", "0", "5", "10", "15"]
    assert steps_under(".tick:last-child") == [15, 16]
    assert steps_under(".ribbon .overruled") == [4, 20]
    assert steps_under(".ribbon .after-end") == [10, 20]
    assert page.locator(".note, .after-end span").all_inner_texts() == [
        "ended at 9",
        "forced from step 4",
    ]
    assert page.locator(".status").all_inner_texts() == ["Ended at step 9", "yaw (forced)"]

    seen = boxes(page, ".episode canvas, .status, .ribbon, .actions")
    assert len(seen) == 9 and max(box["bottom"] for box in seen) <= boxes(page, "nav")[0]["top"]
    page.set_viewport_size(PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


@in_both_browsers
def test_each_label_of_a_stack_points_into_its_own_object_and_hides_no_other(make_agent, show):
    owners = np.full((SIDE, SIDE), NO_SLOT)
    owners[10:54, 30:62] = 0  # A bowl, whose centre lies in the stack that it holds.
    for slot in range(1, SLOTS):
        owners[10 + 3 * slot : 13 + 3 * slot, 36:56] = slot
    masks = (owners == np.arange(SLOTS)[:, None, None]).astype(np.float32)
    names = ["bowl", "", *["a long name for a block"] * (SLOTS - 2)]
    trace = played(make_agent(), 1)
    drawn = Masks(lambda: {"static": masks}, {"static": (SIDE, SIDE)})
    rewrite(trace, lambda _: {"camera_masks": drawn, "slot_names": names, "slots": [0, 5]})
    page = show(trace)
    texts = page.locator(".callout").all_text_contents()
    assert texts == [f"{name}#{slot}" for slot, name in enumerate(names)]
    for size in (LAPTOP, PHONE):
        page.set_viewport_size(size)
        (image,), labels = boxes(page, "canvas.slots"), boxes(page, ".callout")
        dots, lines = boxes(page, ".stage circle"), boxes(page, ".stage line")
        for slot, (dot, line, label) in enumerate(zip(dots, lines, labels, strict=True)):
            x = SIDE * (dot["x"] + dot["width"] / 2 - image["x"]) / image["width"]
            y = SIDE * (dot["y"] + dot["height"] / 2 - image["y"]) / image["height"]
            assert owners[int(y), int(x)] == slot
            assert overlap(line, dot) > 0 and overlap(line, label) > -2
            assert label["left"] >= 0 and label["right"] <= size["width"]
        assert all(overlap(*pair) < 0.5 for pair in combinations([image, *labels], 2))


def overlap(one, other):
    """In pixels, along the axis where it is least. A gap between the boxes is negative."""
    sides = ("left", "right"), ("top", "bottom")
    return min(min(one[high], other[high]) - max(one[low], other[low]) for low, high in sides)


@in_both_browsers
def test_fourteen_skills_have_a_key_in_distinct_colours_and_no_name_is_cut(make_agent, show):
    agent, skills = make_agent(), [f"joint {n} goes up" for n in range(14)]
    trace = played(agent, 24)
    agent.policy.spec = agent.policy.spec.model_copy(update={"skills": skills})
    chances = dict.fromkeys(skills, 1 / 14)
    rewrite(trace, lambda time: {"skill": skills[min(time, 13)], "skill_probs": chances})
    page = show(trace)
    colours_of = "all => all.map(node => getComputedStyle(node).backgroundColor)"
    key = page.locator(".key .swatch").evaluate_all(colours_of)
    assert page.locator(".key.skills span").all_inner_texts() == skills
    assert page.locator(".band").evaluate_all(colours_of) == key
    colours = np.array([re.findall(r"\d+", colour) for colour in key], int)
    assert min(np.linalg.norm(a - b) for a, b in combinations(colours, 2)) > 80
    bands = zip(boxes(page, ".band"), boxes(page, ".band span"), strict=True)
    in_sight = [(band, name) for band, name in bands if overlap(band, name) > 0.5]
    assert [band["width"] > name["width"] for band, name in in_sight] == [True]


@in_both_browsers
def test_a_recorded_episode_says_whose_states_it_has_and_shows_where_whole_chunks_stray(
    make_agent, show
):
    recorded = [frame | {"action": np.full(7, time / 50)} for time, frame in enumerate(frames(12))]
    trace = replay(make_agent("head.horizon=8", "execution.execute=4"), recorded, 0)
    # Its executed actions are the demonstration's, and the rest of each chunk is 1 too high.
    for time, moment in enumerate(trace.moments):
        chunk = (moment.step.planned_at + np.arange(8)) / 50 + (np.arange(8) >= 4)
        trace.moments[time] = moment._replace(chunk=np.tile(chunk[:, None], 7))
    page = show(trace, step=5)
    assert "states and images are the demonstration's" in page.inner_text(".caveat")
    # The chunks of steps 4 and 8 have 12 actions, of which 4 miss by half of the range.
    errors = page.inner_text(".errors")
    assert "followed by 16.7%" in errors and "Holding still misses by 3.8%" in errors
    assert "no better" in errors and page.locator(".executed").count() == 0
    points_of = "all => all.map(line => [line.points.getItem(0).x, line.points.numberOfItems])"
    for line in (".present .chunk", ".present .still"):
        assert page.locator(line).evaluate_all(points_of) == [[4.5, 8]] * 7


@in_both_browsers
@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ("execution.execute=3 execution.delay=2", ["Decided at step 3", "decided at step 0"]),
        (
            "head.kind=regression execution.ensemble=0.1",
            ["Decided at step 6", "decisions at steps 1, 2, 3, 4, 5,"],
        ),
    ],
    ids=["delayed", "ensembled"],
)
def test_a_page_names_the_decisions_behind_an_action(make_agent, show, settings, said):
    page = show(played(make_agent("head.horizon=6", *settings.split()), 7), step=6)
    inputs = " ".join(page.inner_text(".inputs").split())
    assert all(words in inputs for words in said)
    assert f"at {said[0].removeprefix('Decided at ')};" in page.inner_text(".called-out figcaption")


@in_both_browsers
def test_a_calvin_episode_shows_both_cameras_and_its_columns_by_name(
    outside_data, make_agent, show
):
    data, agent = composer.open_dataset(outside_data / "calvin/sample"), make_agent(side=200)
    names = {"state_names": list(data.state_names), "action_names": list(data.action_names)}
    agent.policy.spec = agent.policy.spec.model_copy(update=names)
    page = show(replay(agent, data[0][:5], 0), step=4)
    assert page.inner_text("h1") == data[0][0]["instruction"]
    assert page.locator("canvas.camera").count() == 2
    assert page.locator(".actions > ul li").all_inner_texts() == names["action_names"]
    assert all(name in page.inner_text(".inputs") for name in names["state_names"])


@in_both_browsers
def test_a_page_names_its_run_and_goes_to_the_step_in_its_address(make_agent, show):
    page = show(played(make_agent(), 6), step=3)
    assert page.inner_text("#run") == RUN and RUN in page.title()
    assert page.inner_text("#clock") == "step 3 / 5" and "Scripts" not in page.inner_text("header")
    for fragment, step in [("step=99", 5), ("step=x", 0)]:
        page.evaluate("fragment => { location.hash = fragment }", fragment)
        page.wait_for_selector(f"#clock:has-text('step {step} /')")


@pytest.mark.parametrize("browser", ["chromium"], indirect=True)
def test_without_scripts_a_page_says_so_and_gives_the_timeline(make_agent, browser, tmp_path):
    write_page({"Episode 7": played(make_agent(), 2)}, tmp_path / "page.html")
    with browser.new_page(java_script_enabled=False) as page:
        page.goto((tmp_path / "page.html").as_uri())
        text = page.inner_text("body")
    assert "Scripts are off" in text and RUN in text and "Episode 7: success, 2 steps" in text

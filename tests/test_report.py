"""The report, and what it and `load_traces` tell across episodes."""

import base64
import io
import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from browser import PHONE
from PIL import Image

import composer
from composer import report
from composer.evaluation.rollouts import _play
from composer.recipe.evaluation import Evaluation
from composer.runtime.agent import Agent
from composer.system.errors import InputError
from composer.trace.gallery import Gallery
from composer.trace.report import write_report
from composer.trace.saved import SavedTrace
from composer.trace.sequences import Sequences

SKILLS = ["roll", "yaw", "rotate", "translate", "move up", "move down"]
SKILLS += ["open the gripper", "close the gripper"]
CUP = '<img src=x onerror="alert(1)">'
RUN = "<b>run #1"
ROWS = ".episodes tbody tr:visible"


def write_episode(folder, number, skills, names=(CUP, "plate", "", ""), chosen=0, said="go"):
    """Each skill is one decision of two steps. Slot 0 is red, and slot 3 is blue, in `wrist`."""
    stem = folder / f"traces/episode_{number:04d}"
    stem.parent.mkdir(parents=True, exist_ok=True)
    same = {"slots": [chosen], "slot_scores": [0] * 4, "slot_names": names, "action": [0.5]}
    lines = [
        {"step": t, "planned_at": t - t % 2, "skill": skills[t // 2], "state": [t, -t], **same}
        | {"instruction": said[t // 2] if isinstance(said, list) else said}
        for t in range(2 * len(skills))
    ]
    lines[0] |= {"state_names": ["x", "y"], "action_names": ["grip"]}
    stem.with_suffix(".jsonl").write_text("\n".join(map(json.dumps, lines)))
    images = np.zeros((2, len(skills), 16, 16, 3), np.uint8)
    masks = np.zeros((2, len(skills), 4, 16, 16), np.uint8)
    images[0, :, 4:10, 4:10, 0] = masks[0, :, 0, 4:10, 4:10] = masks[0, :, 1, 12:] = 255
    images[1, :, 6:12, 6:12, 2] = masks[1, :, 1, 6:12, 6:12] = 255
    wrist = {"images.wrist": images[1], "masks.wrist": masks[1, :, :2]}
    cameras = ["static", "static", "wrist", "wrist"]
    np.savez(stem, slot_cameras=cameras, images=images[0], masks=masks[0], **wrist)
    stem.with_suffix(".html").write_text('<link rel="icon" href="data:,"><p class="card">A page')
    files = {"trace": f"traces/{stem.name}.jsonl", "page": f"traces/{stem.name}.html"}
    return {"episode": number, "instruction": said, "steps": len(lines), **files}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Ten episodes of `lift`, which all succeed, and ten of `stack`, of which the last two fail."""
    folder, episodes = tmp_path_factory.mktemp("runs") / "run #1", []
    for number in range(20):
        kind, success = "stack" if number >= 10 else "lift", number < 18
        skills = ["translate", "translate", "move up"] if number % 10 < 7 else ["yaw"]
        entry = write_episode(folder, number, skills, chosen=int(number >= 13), said=CUP)
        cause = {} if success else {"cause": f"slipped {number}", "failed_at": number - 18}
        episodes.append(entry | {"kind": kind, "success": success} | cause)
    rates = {"lift": 1, "stack": 0.8}
    results = {
        "run": RUN,
        "success": 0.9,
        "interval": [0.7, 1],
        "episodes": 20,
        "per_episode": episodes,
        "per_task": {
            t: {"success": r, "episodes": 10, "interval": [0, 1]} for t, r in rates.items()
        },
        "skills": {"names": SKILLS, "use": {"close_drawer": [1000] * 8}},
    }
    (folder / "results.json").write_text(json.dumps(results))
    write_report({folder: results}, folder / "report.html")
    return folder


def column(page, number):
    return [
        text.strip() for text in page.locator(f"{ROWS} td:nth-child({number})").all_inner_texts()
    ]


def test_the_list_has_a_header_and_filters_and_starts_with_the_weakest_task(run, visit):
    page = visit(run / "report.html")
    header = page.locator(".episodes th").all_text_contents()
    assert " ".join(header).split() == ["No.", "Task", "Instruction", "Steps", "Outcome", "Cause"]
    assert column(page, 1)[:3] == ["18", "19", "10"]
    assert column(page, 2) == ["stack"] * 10 + ["lift"] * 5
    assert set(column(page, 3)) == {CUP}
    assert page.inner_text("output") == "Showing 15 of 20 episodes"
    page.click("text=Show all 20")
    assert len(column(page, 1)) == 20
    page.select_option("[name=task]", "stack")
    page.select_option("[name=outcome]", "failure")
    assert column(page, 1) == ["18", "19"]
    page.select_option("[name=cause]", "slipped 19")
    assert column(page, 1) == ["19"]
    page.fill("[type=search]", "nothing says this")
    assert column(page, 1) == []


@pytest.mark.parametrize(("row", "end"), [(0, "0018.html#step=0"), (2, "0010.html")])
def test_a_click_on_an_episode_opens_its_page_where_it_failed(run, tab, row, end):
    tab.goto((run / "report.html").as_uri())
    tab.locator(f"{ROWS} .said").nth(row).click()
    tab.wait_for_selector("text=A page")
    assert tab.url == (run / "traces/episode_").as_uri() + end


def test_two_runs_show_all_eight_skills_and_never_link_to_json(run, tmp_path, visit):
    results = json.loads((run / "results.json").read_text())
    for entry in results["per_episode"]:
        del entry["page"]
    (tmp_path / "results.json").write_text(json.dumps(results))
    report.main([str(run), str(tmp_path), "--out", str(tmp_path / "both.html")])
    page = visit(tmp_path / "both.html")
    whole, bare = page.locator(".card").all()
    assert whole.bounding_box()["y"] == bare.bounding_box()["y"]
    assert whole.locator("a").first.evaluate("a => a.href").startswith((run / "traces").as_uri())
    assert bare.locator("a").count() == 0 and "composer.explain" in bare.inner_text()
    assert "20 of 20 episodes are left out" in bare.locator(".unread").inner_text()
    assert whole.locator(".shares th span").all_inner_texts() == SKILLS
    overflowing = "all => all.filter(node => node.scrollWidth > node.clientWidth).length"
    assert page.locator("html, .card, .wide").evaluate_all(overflowing) == 0
    page.set_viewport_size(PHONE)
    assert page.locator("html, .card, .wide").evaluate_all(overflowing) == 0


def test_without_scripts_the_report_names_its_run_says_so_and_lists_everything(run, browser):
    with browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        page.goto((run / "report.html").as_uri())
        assert page.inner_text("h1") == "run #1" and RUN in page.inner_text(".card")
        assert "Scripts are off" in page.inner_text(".notice")
        assert page.locator(ROWS).count() == 20 and not page.is_visible(".filters")


def test_the_report_shows_what_each_task_chose_and_its_usual_skills(run, visit):
    page = visit(run / "report.html")
    things = [text.split() for text in page.locator(".thing").all_inner_texts()]
    # Of the 24 decisions in `stack`, the first three episodes made 9.
    assert things[0] == f"{CUP} in 20 episodes lift 100% stack 38%".split()
    assert things[1] == ["plate", "in", "20", "episodes", "stack", "62%"]
    assert page.locator(".thing").first.locator("img").count() == 3
    rows = [" ".join(text.split()) for text in page.locator(".sequences tr").all_inner_texts()]
    assert rows[1:] == [
        "stack translate → move up 7 of 8 successes",
        "lift translate → move up 7 of 10 successes",
    ]


def test_unnamed_slots_go_by_their_colour_in_their_own_camera(tmp_path):
    gallery = Gallery()
    for slot in (0, 3):
        entry = write_episode(tmp_path, slot, ["yaw"], names=[""] * 4, chosen=slot)
        gallery.add(SavedTrace.read(tmp_path, entry))
    assert list(gallery.things) == ["unnamed, red", "unnamed, blue"]
    (url,) = gallery.things["unnamed, blue"].pictures()
    picture = np.array(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))))
    np.testing.assert_allclose(picture[48, 48], [0, 0, 255], atol=30)


def test_a_chain_counts_for_each_of_its_tasks(tmp_path):
    entry = write_episode(tmp_path, 0, ["yaw", "roll", "rotate"], said=["open", "open", "lift"])
    entry["attempts"] = [{"kind": "drawer", "success": True}, {"kind": "block", "success": False}]
    sequences = Sequences()
    sequences.add(SavedTrace.read(tmp_path, entry))
    assert sequences.usual() == {
        "drawer": (("yaw", "roll"), 1, 1, True),
        "block": (("rotate",), 1, 1, False),
    }


def test_a_run_loads_as_a_table_with_named_columns(run):
    steps = composer.load_traces(run)
    assert len(steps) == 14 * 6 + 6 * 2 and steps.is_decision.sum() == len(steps) / 2
    last = steps.iloc[-1]
    assert (last.episode, last.step, last.task, last.outcome) == (19, 1, "stack", "failure")
    assert (last.skill, last.chosen, last.cause) == ("yaw", ("plate",), "slipped 19")
    assert last[["state.x", "state.y", "action.grip"]].tolist() == [1, -1, 0.5]
    assert steps.equals(composer.load_traces(run / "traces"))


def test_a_robots_folder_loads_and_a_damaged_trace_is_named(run, tmp_path):
    with pytest.raises(InputError, match="has no traces"):
        composer.load_traces(tmp_path)
    shutil.copy(run / "traces/episode_0007.jsonl", tmp_path)
    steps = composer.load_traces(str(tmp_path))
    assert steps[["episode", "task", "outcome"]].values.tolist() == [[7, CUP, "unknown"]] * 2
    (tmp_path / "episode_0008.jsonl").write_text('{"step": 0')
    with pytest.raises(InputError, match="episode_0008"):
        composer.load_traces(tmp_path)


@pytest.mark.parametrize(
    "stored", sorted(Path(__file__).parent.glob("stored/*")), ids=lambda p: p.name
)
def test_stored_traces_load(stored):
    steps = composer.load_traces(stored)
    first = json.loads((stored / "traces/episode_0000.jsonl").read_text().splitlines()[0])
    assert steps.filter(regex=r"^action\.").iloc[0].tolist() == first["action"]
    assert set(steps.outcome) == {"recorded"}


class Succeeding:
    """An environment whose every episode succeeds after 12 steps."""

    def __init__(self, renders_slowly):
        self.metadata, self.unwrapped = {"renders_slowly": renders_slowly}, self

    def reset(self, seed):
        self.time = 0
        return self.observe(), {"task": "lift", "kind": "lift"}

    def step(self, action):
        self.time += 1
        return self.observe(), 0, self.time == 12, False, {"success": True, "measures": {}}

    def has_wrapper_attr(self, name):
        return False

    def set_wrapper_attr(self, name, value, force):
        setattr(self, name, value)

    def observe(self):
        image = np.full((32, 32, 3), 20 * self.time, np.uint8)
        image[::2, ::2] = 255
        return {"images": {"static": image}, "state": np.zeros(15), "instruction": "lift"}


@pytest.mark.parametrize("renders_slowly", [False, True])
def test_a_success_gets_a_page_of_the_images_that_its_decisions_saw(
    make_policy, stub_text, tmp_path, visit, renders_slowly
):
    policy, _ = make_policy(sizes={"static": (32, 32)})
    worker = SimpleNamespace(
        agent=Agent(policy, stub_text),
        env=Succeeding(renders_slowly),
        environment=SimpleNamespace(renders_slowly=False),
        settings=Evaluation(episodes=2, pictures=0),
        successes=[],
        out=tmp_path,
    )
    entry = _play(worker, 1)["outcome"]
    page = visit(tmp_path / entry["page"], "#step=11")
    (version,) = json.loads(page.text_content("#data"))["versions"]
    decisions = [str(line["step"]) for line in SavedTrace.read(tmp_path, entry).decisions]
    forecast = {str(int(t) + own.get("ahead", 0)) for t, own in version["decisions"].items()}
    assert set(version["frames"]) == {*decisions, *forecast} and len(version["frames"]) < 12
    assert (forecast <= set(decisions)) == renders_slowly

"""The manual's example plugin is installed, and each of its parts is used as a user would."""

import json
import re
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from miniatures import dots

import composer
from composer import check, evaluate, fit, record
from composer.recipe.loader import load_recipe
from composer.system.errors import InputError

EXAMPLE = Path(__file__).parents[1] / "docs/example_plugin"
ANY_EXTRACTOR = [
    "stages.finetune=null",
    "stages.world.losses.affinity=0",
    "stages.world.losses.slots=1",
]
"""Takes the losses that only colour slots have out of `tiny.yaml`."""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    install = ["install", "--quiet", "--no-index", "--no-build-isolation", "--target", site]
    subprocess.run([sys.executable, "-m", "pip", *install, EXAMPLE], check=True)
    return site


@pytest.fixture
def installed(site, workshop, monkeypatch):
    monkeypatch.syspath_prepend(site)


def results_of(folder):
    return json.loads(Path(folder, "results.json").read_text())


def test_another_packages_head_trains_saves_and_loads(site, small_text, tmp_path, monkeypatch):
    settings = [*small_text, "head.kind=gaussian", "head.temperature=0.2", "stages.policy.steps=40"]
    with monkeypatch.context() as patch:
        patch.syspath_prepend(site)
        fit.main(["obstacle", *settings, "evaluation.episodes=0", "--out", str(tmp_path)])
        agent = composer.load(tmp_path)
    first, *_, last = results_of(tmp_path)["training"]["policy"]
    assert last["action"] < first["action"]
    assert agent.policy.head.temperature == 0.2
    assert agent.act(gymnasium.make("composer/Obstacle-v0").reset()[0]).action.shape == (1,)
    assert "gaussian_head" not in (tmp_path / "policy/policy.json").read_text()
    with pytest.raises(InputError, match=r"unknown head\.kind 'gaussian'"):
        composer.load(tmp_path)


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ("head.kind=gaussian head.temprature=1", "Did you mean 'temperature'"),
        ("head.kind=gausian", "Did you mean 'gaussian'"),
        ("world.kind=palette world.sample_frame=1", "Did you mean 'sample_frames'"),
        ("world.kind=pallete", "Did you mean 'palette'"),
        ("data.record=raech", "Did you mean 'reach'"),
        ("data.record=reach evaluation.tolerence=1", "Did you mean 'tolerance'"),
        ("data.record=reach evaluation.tolerance=-1", "evaluation.tolerance.* 0"),
        ("data.record=reach evaluation.offset=0.1", "Reach-v0 has no such option"),
        ("evaluation.tolerance=1", "Obstacle-v0 has no such option"),
    ],
)
def test_a_plugins_settings_are_checked_like_ours(installed, overrides, expected):
    with pytest.raises(InputError, match=expected):
        fit.main(["obstacle", *overrides.split(), "--check"])


def test_another_packages_environment_records_trains_and_evaluates(installed):
    record.main(["reach", "--episodes", "6", "--out", "reaching"])
    fit.main(["tiny.yaml", "data.root=reaching", "evaluation.tolerance=1e-9", "--out", "run"])
    strict = results_of("run")
    assert (strict["simulator"], strict["success"]) == ("example/Reach-v0", 0)
    assert strict["measures"]["distance"] > 0
    assert "goal" in strict["slots"]["iou_by_object"]

    evaluate.main(["run", "evaluation.tolerance=3", "--episodes", "2", "--out", "lenient"])
    assert results_of("lenient")["per_task"]["reach"]["success"] == 1


def test_a_recipe_records_for_itself_in_another_packages_environment(installed):
    settings = ["data.root=null", "data.record=reach", "data.demonstrations=4"]
    fit.main(["tiny.yaml", *settings, "--out", "run"])
    assert results_of("run")["data"].startswith("scripted reaching")


@pytest.fixture
def demos(workshop):
    (root := workshop / "demos").mkdir()
    for episode in range(4):
        frames = dots(episode)
        np.savez(
            root / f"demo_{episode}.npz",
            image=[frame["images"]["top"] for frame in frames],
            state=[frame["state"] for frame in frames],
            action=[frame["action"] for frame in frames],
            instruction="the red",
        )
    return root


def test_another_packages_format_is_read_checked_and_trained_on(installed, demos, capsys):
    frame, written = composer.open_dataset(demos)[2][5], dots(2)[5]
    assert frame["instruction"] == "the red"
    np.testing.assert_array_equal(frame["images"]["top"], written["images"]["top"])
    np.testing.assert_array_equal(frame["action"], written["action"])

    check.main(["demos", "--json"])
    assert json.loads(capsys.readouterr().out)["episodes"] == 4
    fit.main(["tiny.yaml", "data.root=demos", "data.held_out=0.25", "--out", "run"])
    results = results_of("run")
    assert results["data"].startswith("episodes in .npz files")
    assert [episode["steps"] for episode in results["recorded_episodes"]] == [8]


def test_a_damaged_file_of_that_format_is_named(installed, demos):
    (demos / "demo_1.npz").write_bytes(b"PK\x03\x04")
    with pytest.raises(InputError, match=r"demo_1\.npz"):
        composer.open_dataset(demos)


def test_another_packages_extractor_trains_saves_and_loads(site, workshop, monkeypatch):
    settings = [*ANY_EXTRACTOR, "world.kind=palette", "world.slots=2", "world.sample_frames=4"]
    with monkeypatch.context() as patch:
        patch.syspath_prepend(site)
        fit.main(["tiny.yaml", *settings, "--out", "run"])
        agent = composer.load("run")
    assert "quantisation" in results_of("run")["training"]["world"][-1]
    frame = composer.open_dataset("dots.zarr")[1][3]
    red, _, blue = np.moveaxis(frame["images"]["top"] == 220, -1, 0)
    masks = {(mask > 0.5).tobytes() for mask in agent.act(frame).masks}
    assert masks == {red.tobytes(), blue.tobytes()}
    assert "palette_extractor" not in Path("run/policy/policy.json").read_text()
    with pytest.raises(InputError, match=r"unknown world\.kind 'palette'"):
        composer.load("run")


UNFINISHED = """
from composer.data.dataset import Reader
from composer.envs.base import Environment
from composer.recipe.extractors import PluginExtractor
from composer.recipe.heads import PluginHead
from typing import Literal

class readers(Reader): ...
class environments(Environment): ...
class heads(PluginHead):
    kind: Literal["broken"] = "broken"
class extractors(PluginExtractor):
    kind: Literal["broken"] = "broken"
"""
FAULTS = {
    "no_such_module:X": "cannot be imported",
    "bad_syntax:X": "cannot be imported",
    "json:loads": "subclass",
    "unfinished_plugin:{group}": "must define",
}


@pytest.fixture(params=FAULTS)
def broken(request, workshop, monkeypatch):
    """Installs a plugin called `broken` in every group. Returns what its message must match."""
    (info := workshop / "broken-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: broken\nVersion: 1.0\n")
    entry = f"[composer.{{group}}]\nbroken = {request.param}\n"
    groups = ("heads", "extractors", "environments", "readers")
    (info / "entry_points.txt").write_text("".join(entry.format(group=g) for g in groups))
    (workshop / "bad_syntax.py").write_text("def (")
    (workshop / "unfinished_plugin.py").write_text(UNFINISHED)
    monkeypatch.syspath_prepend(workshop)
    return f"'broken' .*{FAULTS[request.param]}"


@pytest.mark.parametrize("section", ["head", "world"])
def test_a_broken_head_or_extractor_is_named_when_it_is_asked_for(broken, section):
    assert load_recipe("obstacle", ["head.kind=flow"])[0].head.kind == "flow"
    with pytest.raises(InputError, match=broken):
        load_recipe("obstacle", [f"{section}.kind=broken"])


def test_a_broken_environment_or_reader_is_named_once_and_harms_no_other(broken, capsys):
    fit.main(["tiny.yaml", "--check"])
    printed = capsys.readouterr()
    assert "is valid" in printed.out
    assert len(re.findall(broken, printed.err)) == 2

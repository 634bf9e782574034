"""The head that the manual shows is installed, and used as a user would."""

import json
import re
import subprocess
import sys
from pathlib import Path

import gymnasium
import pytest

import composer
from composer import fit
from composer.recipe.loader import load_recipe
from composer.system.errors import InputError


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    manual = (Path(__file__).parents[1] / "docs/heads.md").read_text(encoding="utf-8")
    package, site = tmp_path_factory.mktemp("package"), tmp_path_factory.mktemp("site")
    for name, language in (("gaussian_head.py", "python"), ("pyproject.toml", "toml")):
        (package / name).write_text(re.search(f"```{language}\n(.*?)```", manual, re.DOTALL)[1])
    install = ["install", "--quiet", "--no-index", "--no-build-isolation", "--target", site]
    subprocess.run([sys.executable, "-m", "pip", *install, package], check=True)
    return site


def test_another_packages_head_trains_saves_and_loads(site, small_text, tmp_path, monkeypatch):
    settings = [*small_text, "head.kind=gaussian", "head.temperature=0.2", "stages.policy.steps=40"]
    with monkeypatch.context() as patch:
        patch.syspath_prepend(site)
        fit.main(["obstacle", *settings, "evaluation.episodes=0", "--out", str(tmp_path)])
        agent = composer.load(tmp_path)
    first, *_, last = json.loads((tmp_path / "results.json").read_text())["training"]["policy"]
    assert last["action"] < first["action"]
    assert agent.policy.head.temperature == 0.2
    assert agent.act(gymnasium.make("composer/Obstacle-v0").reset()[0]).action.shape == (1,)
    assert "gaussian_head" not in (tmp_path / "policy/policy.json").read_text()
    with pytest.raises(InputError, match=r"unknown head\.kind 'gaussian'"):
        composer.load(tmp_path)


def test_its_settings_are_checked_like_ours(site, monkeypatch):
    monkeypatch.syspath_prepend(site)
    with pytest.raises(InputError, match="Did you mean 'temperature'"):
        load_recipe("obstacle", ["head.kind=gaussian", "head.temprature=1"])
    with pytest.raises(InputError, match="Did you mean 'gaussian'"):
        load_recipe("obstacle", ["head.kind=gausian"])


@pytest.mark.parametrize(
    ("target", "expected"), [("no_such_module:X", "cannot be imported"), ("json:loads", "subclass")]
)
def test_a_broken_plugin_is_named_and_harms_no_other_head(tmp_path, monkeypatch, target, expected):
    (info := tmp_path / "broken-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: broken\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[composer.heads]\nbroken = {target}\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert load_recipe("obstacle", ["head.kind=flow"])[0].head.kind == "flow"
    with pytest.raises(InputError, match=f"'broken' .*{expected}"):
        load_recipe("obstacle", ["head.kind=broken"])

"""A policy goes to the Hub and comes back. The Hub is a stand-in on loopback."""

import json
import shutil
from pathlib import Path
from threading import Thread

import numpy as np
import pytest
from hub_server import TOKEN, Hub, Repo
from huggingface_hub import ModelCard, constants
from markdown_it import MarkdownIt
from miniatures import dots

import composer
from composer import evaluate, push
from composer.policy.card import model_card
from composer.policy.config import FILES, policy_folder, read_stored
from composer.policy.settings import load_evaluation
from composer.system.errors import InputError


@pytest.fixture
def hub(workshop, monkeypatch):
    with Hub() as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        files = server.address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", server.address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", files)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(workshop / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setenv("HF_TOKEN", TOKEN)
        yield server
        server.shutdown()


def actions(name):
    policy = composer.load(name)
    return np.stack([policy.act({**frame, "instruction": ""}).action for frame in dots(1)])


def test_a_pushed_policy_is_private_and_acts_the_same_even_offline(hub, unbroken, monkeypatch):
    shutil.copytree(unbroken, "run")
    Path("run/policy/notes.txt").write_text("not for others")
    push.main(["run", "her/arm"])
    repo = hub.repos["her/arm"]
    assert repo.private and set(repo.files) == {*FILES, "config.json", "README.md"}
    repo.commit({"recipe.yaml": b"data: {root: elsewhere}"})
    expected = actions(unbroken)
    assert np.array_equal(actions("her/arm"), expected)
    assert {path.name for path in policy_folder("her/arm").iterdir()} == set(FILES)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert np.array_equal(actions("her/arm"), expected)


def test_a_command_takes_a_hub_id_and_writes_to_the_working_folder(hub, unbroken):
    composer.push_to_hub(unbroken, "her/arm")
    evaluate.main(["her/arm", "data.root=dots.zarr", "--episodes", "1"])
    assert Path("evaluation/results.json").exists() and not Path("her").exists()


def test_nothing_becomes_public_unless_asked(hub, unbroken):
    hub.repos["her/open"] = Repo(private=False)
    with pytest.raises(InputError, match="is public"):
        composer.push_to_hub(unbroken, "her/open")
    assert not hub.repos["her/open"].files
    composer.push_to_hub(unbroken, "her/arm")
    for name in ("her/arm", "her/new"):
        assert composer.push_to_hub(unbroken, name, public=True) == f"{hub.address}/{name}"
        assert not hub.repos[name].private


def test_a_revision_names_an_earlier_policy(hub, unbroken):
    composer.push_to_hub(unbroken, "her/arm")
    first = [*hub.repos["her/arm"].commits][-1]
    hub.repos["her/arm"].commit({"policy.json": b'{"format": 99}'})
    assert read_stored(f"her/arm@{first}").spec == read_stored(unbroken).spec
    with pytest.raises(InputError, match="format 99"):
        composer.load("her/arm")


def test_each_failure_names_its_remedy(hub, unbroken, monkeypatch):
    composer.push_to_hub(unbroken, "her/arm")
    hub.repos["her/act"] = Repo(private=False)
    hub.repos["her/act"].commit({"model.safetensors": b"of another library"})
    with pytest.raises(InputError, match="no policy of ours"):
        composer.load("her/act")
    with pytest.raises(InputError, match="OWNER/NAME"):
        composer.push_to_hub(unbroken, "arm")
    monkeypatch.setenv("HF_TOKEN", "expired")
    with pytest.raises(InputError, match="hf auth login"):
        composer.load("her/arm")
    with pytest.raises(InputError, match="hf auth login"):
        composer.push_to_hub(unbroken, "her/other")


def test_a_missing_run_is_not_looked_for_on_the_hub(hub):
    for name in ("runs/lerobot", "./her/arm", "clip/arm"):
        with pytest.raises(InputError, match="holds no policy"):
            composer.load(name)
    assert not hub.asked


def test_the_card_has_the_results_and_keeps_the_users_words_as_text(unbroken):
    awkward = "`` <img src=x>\n\n# [a](b)"
    spec = read_stored(unbroken).spec.model_copy(update={"action_names": [awkward, "grip.pos"]})
    results = json.loads((unbroken / "results.json").read_bytes())
    settings = load_evaluation(unbroken, ["data.root=her/episodes@v3.0"])
    assert "No success rate" in model_card("her/arm", spec, settings, results)
    results |= {"success": 0.9, "episodes": 50, "interval": [0.786, 0.957]}
    results["offline"] = {"error": {"policy": 0.125, "hold_still": 0.5}}
    card = ModelCard(model_card("her/arm", spec, settings, results))
    assert card.data.pipeline_tag == "robotics" and card.data.datasets == ["her/episodes"]
    assert "90.0% of 50 simulated episodes (95% interval 78.6% to 95.7%)" in card.text
    assert "`policy`: 0.125" in card.text and str(unbroken.parent) not in card.content
    assert "<code>`` &lt;img src=x&gt; # [a](b)</code>" in MarkdownIt().render(card.text)

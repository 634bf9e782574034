"""Downloads that were cut short are finished. The Hub is a mock, and no socket is opened."""

import hashlib
import json
import shutil
from importlib import import_module
from pathlib import Path

import huggingface_hub
import open_clip
import pytest
import timm
import torch
from huggingface_hub import constants
from huggingface_hub.utils import _http
from safetensors.torch import save_file

from perception.clip import pretrained_clip
from perception.encoders import TimmEncoder
from perception.hub import hub_model, pretrained_tokenizer

COMMIT = "1" * 40
WORDS = "mock/words"
httpx = import_module(type(huggingface_hub.get_session()).__module__.partition(".")[0])
"""Whichever HTTP library this version of the Hub's client is built on."""


class Hub:
    def __init__(self, cache):
        self.cache, self.folders, self.requests, self.is_up = cache, {}, 0, True

    def publish(self, repository, folder):
        """Serves a folder, and puts a whole copy of it in the cache. Returns that copy."""
        self.folders[repository] = folder
        root = self.cache / f"models--{repository.replace('/', '--')}"
        (root / "refs").mkdir(parents=True)
        (root / "refs/main").write_text(COMMIT)
        return Path(shutil.copytree(folder, root / "snapshots" / COMMIT))

    def answer(self, request):
        self.requests += 1
        if not self.is_up:
            return httpx.Response(403)
        if request.url.path.startswith("/api/"):
            about = {"id": WORDS, "sha": COMMIT, "siblings": []}
            return httpx.Response(200, json=[] if "/tree/" in request.url.path else about)
        owner, name, _, _, file = request.url.path[1:].split("/", 4)
        path, headers = self.folders[f"{owner}/{name}"] / file, {"X-Repo-Commit": COMMIT}
        if not path.is_file():
            return httpx.Response(404, headers=headers | {"X-Error-Code": "EntryNotFound"})
        content = path.read_bytes()
        headers |= {"ETag": hashlib.sha256(content).hexdigest()}
        return httpx.Response(200, headers=headers, content=content)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    mock, factory = Hub(tmp_path / "hub"), _http._GLOBAL_CLIENT_FACTORY
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(mock.cache))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    transport = httpx.MockTransport(mock.answer)
    huggingface_hub.set_client_factory(lambda: httpx.Client(transport=transport))
    yield mock
    huggingface_hub.set_client_factory(factory)


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def load_words(name):
    ids = pretrained_tokenizer(name).encode("the red")
    return ids, hub_model(name, None).get_input_embeddings().weight.tolist()


@pytest.mark.parametrize("fault", [Path.unlink, cut])
@pytest.mark.parametrize("file", ["config.json", "model.safetensors", "tokenizer.json"])
def test_a_missing_or_cut_file_is_fetched_and_then_the_hub_is_left_alone(
    hub, language_models, file, fault
):
    expected = load_words(str(language_models / "words"))
    fault(hub.publish(WORDS, language_models / "words") / file)
    assert load_words(WORDS) == expected and hub.requests
    hub.requests = 0
    assert load_words(WORDS) == expected and not hub.requests


def test_a_cut_file_is_named_when_the_hub_is_out_of_reach(hub, language_models):
    cut(hub.publish(WORDS, language_models / "words") / "model.safetensors")
    hub.is_up = False
    with pytest.raises(OSError, match=r"model\.safetensors is cut short"):
        hub_model(WORDS, None)


@pytest.mark.parametrize("fault", [Path.unlink, cut])
def test_timms_weights_are_fetched_again(hub, tmp_path, fault):
    name, weights = "test_resnet.r160_in1k", timm.create_model("test_resnet").state_dict()
    (folder := tmp_path / "published").mkdir()
    save_file(weights, folder / "model.safetensors")
    fault(hub.publish(f"timm/{name}", folder) / "model.safetensors")
    loaded = TimmEncoder(name, 32, 1, "frozen").backbone.state_dict()
    assert torch.equal(loaded["conv1.0.weight"], weights["conv1.0.weight"])


@pytest.mark.parametrize("fault", [Path.unlink, cut])
def test_open_clips_weights_are_fetched_again(hub, language_models, monkeypatch, fault):
    folder = language_models / "clip"
    config = json.loads((folder / "open_clip_config.json").read_bytes())["model_cfg"]
    monkeypatch.setitem(open_clip.factory._MODEL_CONFIGS, "Mock", config)
    monkeypatch.setitem(open_clip.pretrained._PRETRAINED, "Mock", {"a": {"hf_hub": "mock/clip/"}})
    fault(hub.publish("mock/clip", folder) / "open_clip_model.safetensors")
    loaded, expected = pretrained_clip("Mock", "a"), pretrained_clip(str(folder), "")
    assert torch.equal(loaded.sentences(["go"]), expected.sentences(["go"]))

"""Files from strangers: no code in them runs, and no size in them is believed without a check."""

import json
import os
import pickle
import shutil
from pathlib import Path

import h5py
import lerobot_files
import numcodecs
import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import composer
from composer import evaluate
from composer.recipe.loader import load_recipe
from composer.system.errors import InputError
from composer.training.checkpoints import read_checkpoint


class Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)


@pytest.fixture(autouse=True)
def nothing_is_sprung(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    assert not Path("sprung").exists()


def edit_json(path, change):
    content = json.loads(path.read_bytes())
    change(content)
    path.write_text(json.dumps(content))


def aliases(levels, copies):
    lines = (f"a{n + 1}: &a{n + 1} [{f'*a{n},' * copies}]" for n in range(levels))
    return "\n".join(["a0: &a0 [1]", *lines])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        pytest.param("#" * 200_000, "bytes", id="long"),
        pytest.param("seed: " + "[" * 50_000, "levels", id="deep"),
        pytest.param(aliases(12, 9), "values", id="wide aliases"),
        pytest.param(aliases(40, 1), "levels", id="deep aliases"),
        ("head: &a {b: *a}", "inside itself"),
        pytest.param("seed: " + "9" * 5000, "cannot be read", id="digits"),
        ("head: {width: 3200000}", "less than or equal to 16384"),
        ("world: {kind: colour, slots: 1000000}", "less than or equal to 4096"),
        ("world: {kind: distilled, slots: 1000000}", "less than or equal to 128"),
    ],
)
def test_a_recipe_past_the_limits_is_refused(text, expected):
    Path("mine.yaml").write_text(f"extends: sdp_calvin\n{text}")
    with pytest.raises(InputError, match=expected):
        load_recipe("mine.yaml")


def test_aliases_of_a_usual_size_work():
    stages = "stages: {world: {optimizer: &slow {lr: 1e-5}}, policy: {optimizer: *slow}}"
    Path("mine.yaml").write_text(f"extends: sdp_calvin\n{stages}")
    assert load_recipe("mine.yaml")[0].stages["policy"].optimizer.lr == 1e-5


@pytest.mark.parametrize(
    ("file", "change", "expected"),
    [
        ("policy", lambda c: c.update(format=99), "format 99"),
        ("policy", lambda c: c.pop("spec"), "has no 'spec'"),
        ("policy", lambda c: c["spec"].update(cameras={"top": [10**6, 10**6]}), "spec.cameras"),
        ("policy", lambda c: c["model"]["head"].update(width=16384, blocks=99), "weights or more"),
        ("text", lambda c: c["words"].update(vocab_size=10**8), "weights or more"),
        ("text", lambda c: c["clip"]["text_cfg"].update(hf_model_name="a/b"), "own tokens"),
        ("text", lambda c: c.update(words=json.loads("[" * 99 + "]" * 99)), "32 levels"),
    ],
)
def test_a_policy_that_asks_too_much_is_refused(unbroken, file, change, expected):
    shutil.copytree(unbroken / "policy", "policy")
    edit_json(Path(f"policy/{file}.json"), change)
    with pytest.raises(InputError, match=expected):
        composer.load("policy")


def test_code_that_comes_with_a_run_is_never_imported(unbroken, monkeypatch):
    shutil.copytree(unbroken, "run")
    Path("run/trap.py").write_text("import os; os.mkdir('sprung')")
    monkeypatch.syspath_prepend("run")
    remote = {"auto_map": {"AutoModel": "trap.Model"}, "_attn_implementation": "trap/kernel"}
    edit_json(Path("run/policy/text.json"), lambda c: c["words"].update(remote))
    words = composer.load("run").text.words.embeddings.word_embeddings.weight
    assert words.equal(
        load_file("run/policy/text.safetensors")["words.embeddings.word_embeddings.weight"]
    )
    recipe = Path("run/recipe.yaml")
    recipe.write_text(recipe.read_text().replace("env: null", "env: {id: 'trap:World-v0'}"))
    with pytest.raises(InputError, match="never imported"):
        evaluate.main(["run"])


def test_a_checkpoint_that_would_run_code_is_refused():
    torch.save({"format": 1, "state_dict": Trap()}, "a.ckpt")
    with pytest.raises(InputError, match="more than plain data"):
        read_checkpoint(Path("a.ckpt"))


def test_a_replay_buffer_that_would_run_code_is_refused(workshop):
    codec = numcodecs.Pickle().get_config()
    edit_json(Path("dots.zarr/data/state/.zarray"), lambda c: c.update(compressor=codec))
    Path("dots.zarr/data/state/0.0").write_bytes(pickle.dumps(Trap()))
    with pytest.raises(InputError, match="is not plain numbers"):
        composer.open_dataset("dots.zarr")


def test_a_dataset_that_claims_too_much_is_refused(workshop):
    huge = {"shape": [32, 10**5, 10**5, 3], "chunks": [256, 10**5, 10**5, 3]}
    edit_json(Path("dots.zarr/data/top/.zarray"), lambda c: c.update(huge))
    with h5py.File("long.hdf5", "w") as file:
        for name in ("actions", "obs/state"):
            file.create_dataset(f"data/demo_0/{name}", (10**11, 2), np.float32, chunks=True)
    info = lerobot_files.write_v3(Path("wide")) / "meta/info.json"
    edit_json(info, lambda c: c.update(data_path="{file_index:099999999999d}"))
    Path("deep/meta").mkdir(parents=True)
    Path("deep/meta/info.json").write_text("[" * 10**5)
    expected = {"dots.zarr": "pixels a side", "long.hdf5": "frames", "wide": "plain path"}
    for root, message in (expected | {"deep": "too deep"}).items():
        with pytest.raises(InputError, match=message):
            composer.open_dataset(root)

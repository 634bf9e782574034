"""The teachers label once, their labels make the student's crops, and only the student is kept."""

import json

import numpy as np
import pytest
import torch
from miniatures import dots
from painted_scenes import NAMES, PAINTS, SIZES, Examples, replace_teachers
from safetensors.torch import load_file

import composer
from composer import fit
from composer.data.cache import FrameCache
from composer.training.examples import CachedExamples
from perception.extractors.distilled.crops import draw_crops
from perception.extractors.distilled.labels import BACKGROUND


@pytest.fixture(autouse=True)
def teachers(monkeypatch):
    return replace_teachers(monkeypatch)


def test_a_crops_labels_lie_on_its_pixels(make_policy):
    settings = "world.kind=distilled", "world.cameras=2", "data.cameras=[static, wrist]"
    extractor = make_policy(*settings, sizes=SIZES, names=NAMES)[0].vision.world_model.extractor
    extractor.prepare(Examples())
    labels = extractor.labels
    crops, things = draw_crops(labels, 32), len(labels.name)
    is_real = (crops.owner > BACKGROUND) & (crops.owner < 2 * things)
    assert (crops.owner[is_real] > things).any(), "No thing was pasted."
    # Light and shadow change, but a thing's own channel stays its strongest.
    expected = PAINTS.argmax(1)[labels.name[crops.owner % things]]
    agrees = crops.colours.argmax(1) == expected

    def agreement(rows, columns):
        moved = crops.colours.roll((rows, columns), (2, 3))
        return (moved.argmax(1) == expected)[is_real].float().mean()

    assert agrees[is_real].float().mean() > 0.97
    assert all(agreement(*shift) < agreement(0, 0) for shift in [(0, 1), (0, -1), (1, 0), (-1, 0)])


def test_the_teachers_label_the_same_frames_only_once(workshop, make_policy, teachers):
    frames = FrameCache(composer.open_dataset("dots.zarr"), ["top"])

    def labels(names):
        policy, _ = make_policy("world.kind=distilled", "world.frames=4", names=names)
        examples = CachedExamples(frames, np.arange(len(frames)), torch.device("cpu"), False)
        policy.vision.world_model.extractor.prepare(examples)
        return vars(policy.vision.world_model.extractor.labels)

    torch.testing.assert_close(labels(NAMES), labels(NAMES), atol=0, rtol=0)
    assert teachers == {"loads": 1, "frames": 4}
    labels(["robot", "cup", "bowl"])
    assert teachers == {"loads": 2, "frames": 8}


def test_a_saved_policy_has_no_teachers_and_acts_without_them(workshop, teachers, monkeypatch):
    settings = ["world.kind=distilled", "world.frames=4", "world.names=[cup, plate]"]
    settings += ["stages.world.losses.slots=1", "stages.finetune=null"]
    fit.main(["tiny.yaml", *settings, "--out", "run"])
    assert teachers["loads"] == 1
    assert json.loads((workshop / "run/policy/policy.json").read_bytes())["spec"]["names"] == NAMES
    own = [name for name in load_file("run/policy/policy.safetensors") if "extractor" in name]
    assert own and not any("teacher" in name or "label" in name for name in own)

    monkeypatch.delattr("perception.extractors.distilled.teachers.Teachers")
    agent = composer.load("run")
    assert agent.policy.vision.world_model.extractor.labels is None
    assert len(agent.act(dots(0)[0] | {"instruction": ""}).slot_names) == 3

"""Any timm backbone gives a grid of features, and none is built in vain."""

import numpy as np
import pytest
import torch

from composer.recipe.loader import load_recipe
from composer.runtime.agent import Agent
from perception.encoders import TimmEncoder, is_plain_transformer
from perception.readouts import Keypoints

IMAGES = torch.zeros(2, 40, 50, 3, dtype=torch.uint8)


@pytest.mark.parametrize(
    ("name", "size", "stages", "shape"),
    [
        ("resnet18", 64, 2, (64, 16, 16)),
        ("resnet18", None, None, (512, 2, 2)),
        ("deit_tiny_patch16_224", 64, None, (192, 4, 4)),
        ("deit_tiny_patch16_224", None, 1, (192, 14, 14)),
        ("efficientvit_b0", 64, 2, (32, 8, 8)),
        ("swin_tiny_patch4_window7_224", 64, 1, (96, 16, 16)),
    ],
)
def test_a_backbone_of_any_family_gives_channels_rows_and_columns(name, size, stages, shape):
    encoder = TimmEncoder(name, size, stages, "frozen", saved={}).eval()
    assert encoder(IMAGES).shape == (2, *shape) and encoder.channels == shape[0]


def test_a_transformer_is_told_by_its_architecture_and_not_by_its_name():
    assert all(map(is_plain_transformer, ["deit_tiny_patch16_224", "vit_small_patch14_dinov2"]))
    assert not any(map(is_plain_transformer, ["efficientvit_b0", "resnet18"]))


def test_a_newly_named_dinov2_runs_all_twelve_blocks():
    name = "encoder.name=vit_small_patch14_dinov2.lvd142m"
    settings = load_recipe("sdp_calvin", ["selector.kind=global", name])[0].encoder
    with torch.device("meta"):
        encoder = TimmEncoder(settings.name, 28, settings.stages, "frozen", saved={})
    assert len(encoder.backbone.model.blocks) == 12


def test_more_stages_than_the_backbone_has_are_refused():
    with pytest.raises(ValueError, match="has 5 stages"):
        TimmEncoder("resnet18", 64, 6, "frozen", saved={})


@pytest.mark.parametrize(
    ("settings", "is_built"),
    [
        ("world.kind=distilled", False),
        ("selector.kind=global encoder.views=[4]", False),
        ("world.kind=distilled data.cameras=[static,wrist]", True),
        ("selector.kind=global", True),
        ("world.kind=slot_attention", True),
    ],
)
def test_a_backbone_is_built_exactly_if_it_is_called(make_policy, stub_text, settings, is_built):
    policy, calls = make_policy(*settings.split())[0], []
    policy.vision.encoder.register_forward_hook(lambda *_: calls.append(1))
    images = {
        camera: np.zeros((*size, 3), np.uint8) for camera, size in policy.spec.cameras.items()
    }
    Agent(policy, stub_text).act({"images": images, "state": np.zeros(15), "instruction": "go"})
    assert bool(calls) == bool(policy.vision.encoder.state_dict()) == is_built


def test_sharpened_keypoints_find_a_faint_peak_that_plain_ones_miss():
    features = torch.zeros(1, 1, 16, 16)
    features[0, 0, 0, 15] = 0.1
    plain, sharp = Keypoints(1, False), Keypoints(1, False, sharpness=2)
    for readout in (plain, sharp):
        torch.nn.init.ones_(readout.detect[0].weight)
    assert plain(features).abs().max() < 0.01
    assert sharp(features)[0, 0, :2].tolist() == pytest.approx([15 / 16, -15 / 16], abs=1e-3)

import json

import numpy as np
import pytest
import torch
from miniatures import PRECISION

from composer import fit
from perception import health
from perception.dynamics import Dynamics
from perception.encoders import HubEncoder
from perception.extractors.base import Frames
from perception.extractors.colour.background import Background
from perception.extractors.colour.readout import COLOUR
from perception.metrics import foreground_ari, ious
from perception.slots import CENTRE, SIZE, is_present
from perception.tracking import Tracker

RED, BLUE = (220, 30, 30), (30, 60, 230)


def picture(*squares, table=(200, 180, 150)):
    image = torch.tensor(table, dtype=torch.uint8).repeat(32, 32, 1)
    for x, y, colour in squares:
        image[y : y + 4, x : x + 4] = torch.tensor(colour)
    return image


def slots_at(*objects):
    slots = torch.zeros(1, len(objects), 12)
    for slot, thing in zip(slots[0], objects, strict=True):
        if thing:
            slot[CENTRE], slot[COLOUR], slot[SIZE] = torch.tensor(thing[:2]), thing[2], 1
    return slots


def test_the_background_learns_each_scene_and_keeps_still_objects_out_of_it():
    tables = [(200, 180, 150), (60, 90, 70)]
    images = torch.stack(
        [picture((n % 28, n % 23, RED), (1, 27, BLUE), table=tables[n % 2]) for n in range(60)]
    )
    background = Background(32, 32, scenes=3)
    background.prime(images, coverage=0.15, rarity=0.05)
    for table in tables:
        found = background(picture((9, 9, RED), (1, 27, BLUE), table=table)[None]) > 0
        assert torch.equal(found.view(32, 32), picture((9, 9, RED), (1, 27, BLUE))[..., 1] < 100)


def test_objects_keep_their_slots_and_a_newcomer_takes_a_vacant_one():
    before = slots_at((0.0, 0.0, 1.0), (0.5, 0.5, -1.0), None)
    now = slots_at((-0.9, -0.9, 0.0), None, (0.1, 0.0, 1.0))
    tracker = Tracker([*range(12)[COLOUR]])
    assert torch.equal(tracker.aligned(now, before), now[:, [2, 1, 0]])
    assert tracker.velocity(now, before)[0, :, 0].tolist() == pytest.approx([0, 0, 0.1])


@pytest.mark.parametrize("neighbours", [0, 1])
def test_a_slot_feels_only_its_nearest_neighbours(neighbours):
    dynamics = Dynamics(12, 2, 2, neighbours)
    torch.nn.init.normal_(dynamics.change.weight)

    def forecast(near, far):
        slots = slots_at((0.0, 0.0, 1.0), (0.1, 0.0, near), (0.9, 0.9, far))
        return dynamics(slots, 0 * slots, torch.ones(1, 2), torch.ones(1, 1, 2)).mean[0, 0, 0]

    assert torch.equal(forecast(1.0, 1.0), forecast(1.0, -1.0))
    assert torch.equal(forecast(1.0, 1.0), forecast(-1.0, 1.0)) == (neighbours == 0)


def test_noise_and_scheduled_sampling_act_on_later_steps_only():
    dynamics, slots = Dynamics(12, 2, 2, 0), slots_at((0.0, 0.0, 1.0), None)
    inputs, noise = (
        (slots, 0 * slots, torch.ones(1, 2), torch.ones(1, 2, 2)),
        torch.randn(1, 2, 2, 12),
    )
    plain, noisy = dynamics(*inputs).mean, dynamics(*inputs, noise=noise).mean
    taught = dynamics(*inputs, truth=(noise.abs(), torch.ones(1, 2, 2, dtype=torch.bool))).mean
    assert torch.equal(plain[:, 0], noisy[:, 0]) and torch.equal(plain[:, 0], taught[:, 0])
    assert not torch.equal(plain[:, 1], noisy[:, 1])
    assert torch.equal(taught[0, 1, 0], noise.abs()[0, 0, 0])
    assert not is_present(noisy)[..., 1].any()


def test_textbook_slots_learn_their_starting_values(make_policy):
    policy, _ = make_policy("world.grouping=textbook")
    images = torch.randint(256, (2, 2, 128, 128, 3), dtype=torch.uint8)
    extractor, frames = policy.vision.world_model.extractor, Frames([images], torch.zeros(2, 2, 15))
    extractor.losses(frames, policy.vision.encoder)["reconstruction"].backward()
    assert extractor.textbook.mean.grad.any() and extractor.textbook.log_sigma.grad.any()


def test_a_hub_encoder_is_rebuilt_from_its_saved_configuration():
    encoder = HubEncoder("facebook/dinov2-small", 28).eval()
    rebuilt = HubEncoder("", 28, saved=encoder.config).eval()
    rebuilt.load_state_dict(encoder.state_dict())
    images = picture((9, 9, RED))[None]
    assert encoder(images).shape == (1, 384, 2, 2)
    assert torch.equal(rebuilt(images), encoder(images))


def test_collapse_and_tiling_are_told_from_objects_without_labels():
    images = picture((2, 2, RED), (20, 20, BLUE))[None]
    objects = torch.stack([images[..., 0] == 220, images[..., 2] == 230], 1).float()
    tiles = torch.eye(4).view(1, 4, 2, 2).repeat_interleave(16, 2).repeat_interleave(16, 3)
    assert (health.collapsed(objects), health.blind_borders(objects, images)) == (0, 0)
    assert health.collapsed(torch.full((1, 4, 32, 32), 0.25)) == 1
    assert health.collapsed(torch.eye(4)[0].view(1, 4, 1, 1).expand(1, 4, 32, 32)) == 1
    assert health.blind_borders(tiles, images) == 1


def test_slots_that_keep_to_a_region_are_told_from_objects_that_stand_still():
    still = slots_at((-0.5, 0.0, 1.0), (0.5, 0.0, -1.0))
    exchanged = slots_at((-0.5, 0.0, -1.0), (0.5, 0.0, 1.0))
    assert health.region_bound(torch.cat([still, still]), COLOUR) == 0
    assert health.region_bound(torch.cat([still, exchanged]), COLOUR) == 1


def test_too_many_and_too_few_slots_are_noticed():
    apart = slots_at((0.0, 0.0, 1.0), (0.5, -0.5, 0.0), (-0.8, 0.8, -1.0))[:, None]
    twins = slots_at((0.0, 0.0, 1.0), (0.01, 0.0, 1.0), (-0.8, 0.8, -1.0))[:, None]
    assert (health.duplicated(apart), health.duplicated(twins)) == (0, 1)
    assert (health.unpredictable(apart, apart), health.unpredictable(apart, twins)) == (0, 1)


def test_slot_measures_have_their_known_values():
    objects = np.array([[[1, 1, 0, 0]], [[0, 0, 1, 1]]], dtype=bool)
    masks = np.array([[[0.9, 0.6, 0.6, 0.0]], [[0.1, 0.4, 0.4, 0.2]]])
    np.testing.assert_allclose(ious(masks, objects), [[2 / 3, 0], [1 / 4, 0]])
    assert foreground_ari(objects[::-1].astype(float), objects) == 1


def test_colour_slots_learn_the_plain_tabletops_objects(small_text, tmp_path):
    budget = "data.demonstrations=40 stages.world.steps=300 stages.world.batch_size=4"
    budget += " stages.policy.steps=1 evaluation.episodes=6 evaluation.pictures=0"
    budget += f" evaluation.split=tune hardware.precision={PRECISION}"
    fit.main(["tabletop_plain", *budget.split(), *small_text, "--out", str(tmp_path)])
    assert json.loads((tmp_path / "results.json").read_bytes())["slots"]["iou"] >= 0.8

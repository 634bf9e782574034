"""What every kind of slot extractor promises."""

import numpy as np
import pytest
import torch
from painted_scenes import CUP, NAMES, PAINTS, PLATE, SIZES, Examples, pictures, replace_teachers

from composer.policy.observation import Observation
from composer.policy.vision import SlotControls
from composer.runtime.agent import Agent
from perception.extractors.base import Frames
from perception.metrics import ious
from perception.names import ROBOT, UNNAMED
from perception.pixels import grid_positions
from perception.slots import CENTRE, GEOMETRY, SIZE, geometry, is_present, skews, waves

KINDS = ["colour", "distilled", "slot_attention"]
SLOTS = 5
STUDENT_STEPS = 120
_student = {}
"""The student's weights after those steps, which all tests share."""


@pytest.fixture(autouse=True)
def teachers(monkeypatch):
    return replace_teachers(monkeypatch)


@pytest.fixture
def prepared(make_policy):
    """A policy on two cameras of odd sizes. Both give slots, unless its kind allows only one."""

    def make(kind, *overrides):
        settings = [f"world.kind={kind}", f"world.slots={SLOTS}", "data.cameras=[static, wrist]"]
        settings += ["world.cameras=2"] * (kind != "colour")
        policy, _ = make_policy(*settings, *overrides, sizes=SIZES, names=NAMES)
        policy.vision.world_model.extractor.prepare(Examples())
        return policy

    return make


def losses_of(policy):
    images = [pictures(SIZES[camera]).unflatten(0, (2, 2)) for camera in policy.vision.slot_cameras]
    return policy.vision.world_model.extractor.losses(
        Frames(images, torch.randn(2, 2, 15)), policy.vision.encoder
    )


@pytest.fixture
def seeing(prepared):
    """As `prepared`, in eval mode. A student first learns, since an untrained one finds nothing."""

    def make(kind, *overrides):
        policy = prepared(kind, *overrides)
        extractor = policy.vision.world_model.extractor
        if kind == "distilled" and not _student:
            torch.manual_seed(0)
            optimizer = torch.optim.Adam(extractor.parameters(), 1e-2, fused=True)
            schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0.1, STUDENT_STEPS)
            for _ in range(STUDENT_STEPS):
                optimizer.zero_grad()
                sum(extractor.weights[n] * loss for n, loss in losses_of(policy).items()).backward()
                optimizer.step()
                schedule.step()
            _student.update(extractor.state_dict())
        if kind == "distilled":
            extractor.load_state_dict(_student)
        torch.manual_seed(0)  # Whichever test taught the student.
        return policy.eval().requires_grad_(False)

    return make


def look(policy, images=None):
    images = images or {camera: pictures(size) for camera, size in SIZES.items()}
    return policy.find_slots(images, torch.zeros(len(images["static"]), 15))


@pytest.mark.parametrize("kind", KINDS)
def test_slots_masks_and_names_have_their_shapes_and_an_empty_slot_has_nothing(seeing, kind):
    policy = seeing(kind)
    world, scene = policy.vision.world_model, look(policy)
    assert scene.slots.shape == (4, SLOTS * len(policy.vision.slot_cameras), world.slot_width)
    assert scene.slots.isfinite().all()
    present, names = is_present(scene.slots), world.extractor.names(scene.slots)
    assert present.any(1).all() and present.all() == (kind == "slot_attention")
    assert not scene.slots[~present].any() and not world.jittered(scene.slots)[~present].any()
    assert names.shape == present.shape and (names[~present] == UNNAMED).all()
    assert names.min() >= UNNAMED and names.max() < len(NAMES)

    by_camera = world.masks(scene)
    assert list(by_camera) == policy.vision.slot_cameras
    for (camera, masks), own in zip(by_camera.items(), present.split(SLOTS, 1), strict=True):
        assert masks.shape == (4, SLOTS, *SIZES[camera])
        assert masks.min() >= 0 and masks.max() <= 1 and masks.sum(1).max() < 1.001
        assert torch.equal(masks.flatten(2).any(2), own)


def test_the_student_learns_to_outline_and_name_what_its_teachers_did(seeing):
    policy, images = seeing("distilled"), {c: pictures(size) for c, size in SIZES.items()}
    scene, truth = (
        look(policy, images),
        (images["static"][:, None] == PAINTS[:, None, None]).all(-1),
    )
    masks, names = (
        policy.vision.world_model.masks(scene)["static"],
        policy.vision.world_model.extractor.names(scene.slots),
    )
    overlap = torch.tensor(np.array([*map(ious, masks.numpy(), truth.numpy())]))
    best, slot = overlap.max(-1)
    assert best.mean() > 0.6
    assert (names.gather(1, slot) == torch.tensor([ROBOT, CUP, PLATE])).float().mean() > 0.8


@pytest.mark.parametrize("kind", KINDS)
def test_a_frames_slots_do_not_depend_on_its_batch_mates(seeing, kind):
    policy, images = seeing(kind), {camera: pictures(size) for camera, size in SIZES.items()}
    alone = look(policy, {camera: frames[:1] for camera, frames in images.items()})
    torch.testing.assert_close(look(policy, images).slots[:1], alone.slots, atol=1e-3, rtol=0)


@pytest.mark.parametrize("kind", KINDS)
def test_every_loss_is_finite_and_has_a_weight_and_a_gradient(seeing, kind):
    policy = seeing(kind).train().requires_grad_()
    extractor, losses = policy.vision.world_model.extractor, losses_of(policy)
    assert losses.keys() == extractor.weights.keys()
    for name, loss in losses.items():
        weights = list(extractor.parameters())
        found = torch.autograd.grad(loss, weights, retain_graph=True, allow_unused=True)
        gradient = torch.cat([part.flatten() for part in found if part is not None])
        assert loss.shape == () and loss.isfinite(), name
        assert gradient.isfinite().all() and gradient.any(), name


@pytest.mark.parametrize("kind", KINDS[1:])
def test_each_camera_keeps_its_own_slots_and_masks(seeing, stub_text, kind):
    policy, images = seeing(kind), {camera: pictures(size, 1) for camera, size in SIZES.items()}
    slots = look(policy, images).slots
    other = look(policy, images | {"wrist": pictures(SIZES["wrist"], 1)}).slots
    assert torch.equal(slots[:, :SLOTS], other[:, :SLOTS])
    assert not torch.equal(slots[:, SLOTS:], other[:, SLOTS:])
    static, wrist = policy.vision.world_model.by_camera(slots)
    assert not static[:, SLOTS:].any() and not wrist[:, :SLOTS].any()
    assert torch.equal(static | wrist, is_present(slots))

    agent, frame = Agent(policy, stub_text), {c: image[0].numpy() for c, image in images.items()}
    for _ in range(5):  # The second decision tracks the slots of the first.
        step = agent.act({"images": frame, "state": np.zeros(15), "instruction": "go"})
    static, wrist = step.camera_masks["static"], step.camera_masks["wrist"]
    assert (static.shape, wrist.shape) == ((2 * SLOTS, 45, 59), (2 * SLOTS, 37, 33))
    assert static[:SLOTS].any() and not static[SLOTS:].any() and step.masks is static
    assert wrist[SLOTS:].any() and not wrist[:SLOTS].any()


def test_a_forecast_is_in_pixels_of_each_slots_own_camera(seeing, stub_text):
    agent = Agent(seeing("slot_attention"), stub_text)
    frame = {camera: pictures(size, 1)[0].numpy() for camera, size in SIZES.items()}
    agent.act({"images": frame, "state": np.zeros(15), "instruction": "go"})
    with torch.inference_mode():
        agent.memory.last_look.slots[..., CENTRE] = 0
    now, _ = agent.memory.forecast(np.zeros((1, 7)))
    assert now.tolist() == [[29, 22]] * SLOTS + [[16, 18]] * SLOTS


@pytest.mark.parametrize("kind", KINDS)
def test_only_the_selected_slots_of_each_camera_reach_the_action(seeing, stub_text, kind):
    policy = seeing(kind, "selector.k=1", "selector.empty=false", "router.foresight=true")
    torch.nn.init.normal_(policy.vision.world_model.dynamics.change.weight)
    images = {camera: pictures(size, 1) for camera, size in SIZES.items()}
    slots, noise = look(policy, images).slots, torch.randn(1, 4, 7)

    def decide(slots, dropped=None):
        inputs = Observation(images, torch.zeros(1, 15), torch.ones(1, 7), slots, slots / 100)
        decision = policy(inputs, stub_text(["go"]), SlotControls(dropped=dropped))
        return decision.selection.index[0], policy.head.sample(decision.condition, noise)

    selected, action = decide(slots)
    assert (selected // SLOTS).tolist() == list(range(len(policy.vision.slot_cameras)))
    others = ~torch.isin(torch.arange(slots.shape[1]), selected)[None]
    assert (others & is_present(slots)).view(-1, SLOTS).any(1).all()
    for slot in range(slots.shape[1]):
        tampered = slots.clone()
        tampered[0, slot, CENTRE] += 0.5
        assert torch.equal(decide(tampered, others)[1], action) == bool(others[0, slot])


def test_skews_tell_which_way_a_handle_points():
    mask = torch.zeros(1, 1, 16, 16)
    mask[..., 4:12, 2:10], mask[..., 7:9, 10:15] = 1, 1
    position = grid_positions(mask)[None]
    right, left = (
        skews(a, position, geometry(a, position, 1 / 256))[0, 0]
        for a in (mask.flatten(2), mask.flip(-1).flatten(2))
    )
    assert right[0] > 0.5 and right[[1, 3]].abs().max() < 1e-4
    torch.testing.assert_close(left, -right, atol=1e-4, rtol=0)


def test_a_shift_of_one_pixel_is_a_large_change_in_the_waves_and_an_empty_slot_has_none():
    slots = torch.zeros(3, GEOMETRY)
    slots[:2, SIZE], slots[1, 0] = 1, 2 / 320
    here, beside, empty = waves(slots, octaves=3)
    assert (here - beside).norm() > 20 * (slots[0] - slots[1]).norm()
    assert here.shape == (12,) and not empty.any()

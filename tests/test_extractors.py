"""What every kind of slot extractor promises, and how `distilled` makes its labels."""

import json
from collections import Counter

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from miniatures import dots
from safetensors.torch import load_file

import composer
from composer import fit
from composer.data.cache import FrameCache
from composer.policy.observation import Observation
from composer.runtime.agent import Agent
from composer.training.examples import CachedExamples
from perception.extractors.base import Frames
from perception.extractors.distilled import extractor as distilled
from perception.extractors.distilled.crops import draw_crops
from perception.extractors.distilled.grouping import merging
from perception.extractors.distilled.instances import Instances, settle
from perception.extractors.distilled.labels import BACKGROUND, UNSURE, vote
from perception.extractors.distilled.teachers import Proposals
from perception.metrics import ious
from perception.names import ROBOT, UNNAMED
from perception.slots import CENTRE, is_present

KINDS = ["colour", "distilled", "slot_attention"]
SIZES = {"static": (45, 59), "wrist": (37, 33)}
NAMES = ["robot", "cup", "plate"]
CUP, PLATE = 1, 2
PAINTS = torch.tensor([[30, 30, 220], [220, 30, 30], [30, 220, 30]], dtype=torch.uint8)
"""Of the things with those names."""
SLOTS = 5
LESSONS = 120
_student = {}
"""The weights after those, which all tests share."""


def box(top, left, height, width=None, size=(32, 32)):
    mask = torch.zeros(size, dtype=torch.bool)
    mask[top : top + height, left : left + (width or height)] = True
    return mask


def painted(masks, paints):
    image = torch.full((*masks.shape[1:], 3), 200, dtype=torch.uint8)
    for mask, paint in zip(masks, paints, strict=True):
        image[mask] = paint
    return image


def pictures(size, count=4):
    """The three things, each somewhere in its own third of the image."""
    lefts = torch.randint(size[1] - 8, (count, 3)).tolist()
    scenes = [[box(2 + 11 * n, x, 8, size=size) for n, x in enumerate(row)] for row in lefts]
    return torch.stack([painted(torch.stack(masks), PAINTS) for masks in scenes])


def proposals(masks, score, **others):
    score = torch.tensor(score)
    usual = {"quality": torch.ones_like(score), "surroundings": torch.zeros_like(score)}
    usual["names"] = score[:, None] * torch.tensor([0.01, 0.02])
    given = {name: torch.tensor(values) for name, values in others.items()}
    return Proposals(masks=20 * torch.stack(masks).float() - 10, score=score, **usual | given)


@pytest.fixture(autouse=True)
def teachers(monkeypatch):
    """Puts teachers that know things by their paint in the real ones' place, and counts calls."""
    calls = Counter()

    class Teachers:
        def __init__(self, *_):
            calls["loads"] += 1

        def queries(self, names):
            return torch.eye(3, len(names))

        def propose(self, image, queries):
            calls["frames"] += 1
            masks = [(image == paint).all(-1) for paint in PAINTS]
            return proposals(masks, [0.9, 0.8, 0.7], names=(0.01 + 0.6 * queries).tolist())

        def describe(self, image, masks):
            return F.normalize(masks.flatten(1) @ image.flatten(0, 1).float(), dim=1)

    monkeypatch.setattr(distilled, "Teachers", Teachers)
    return calls


class Examples:
    device, bf16 = torch.device("cpu"), False

    def spread(self, camera, count):
        count = min(count, 12)
        return pictures([*SIZES.values()][camera], count), ["put the cup on the plate"] * count

    def cached(self, facts, compute):
        return compute()

    def map(self, work, items, label):
        return map(work, items)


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
            schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0.1, LESSONS)
            for _ in range(LESSONS):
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
def test_only_the_chosen_slots_of_each_camera_reach_the_action(seeing, stub_text, kind):
    policy = seeing(kind, "selector.k=1", "selector.empty=false", "router.foresight=true")
    torch.nn.init.normal_(policy.vision.world_model.dynamics.change.weight)
    images = {camera: pictures(size, 1) for camera, size in SIZES.items()}
    slots, noise = look(policy, images).slots, torch.randn(1, 4, 7)

    def decide(slots, dropped=None):
        inputs = Observation(images, torch.zeros(1, 15), torch.ones(1, 7), slots, slots / 100)
        decision = policy(inputs, stub_text(["go"]), dropped=dropped)
        return decision.selection.index[0], policy.head.sample(decision.condition, noise)

    chosen, action = decide(slots)
    assert (chosen // SLOTS).tolist() == list(range(len(policy.vision.slot_cameras)))
    others = ~torch.isin(torch.arange(slots.shape[1]), chosen)[None]
    assert (others & is_present(slots)).view(-1, SLOTS).any(1).all()
    for slot in range(slots.shape[1]):
        tampered = slots.clone()
        tampered[0, slot, CENTRE] += 0.5
        assert torch.equal(decide(tampered, others)[1], action) == bool(others[0, slot])


def settled(masks, score, **others):
    image = painted(torch.stack(masks), PAINTS[:1].expand(len(masks), -1))
    return settle(image, proposals(masks, score, **others), usual=1)


def test_repeats_and_parts_are_dropped_and_the_likelier_thing_takes_shared_pixels():
    first, second = box(0, 0, 12), box(0, 10, 12)
    found = settled([first, box(0, 0, 12, 11), second, box(2, 2, 8)], [1, 0.9, 0.8, 0.3])
    assert torch.equal(found.masks, torch.stack([first, second & ~first]))
    assert found.score.tolist() == pytest.approx([1, 0.8]) and not found.unsure.any()


def test_a_likely_small_thing_on_a_large_one_is_its_own():
    plate, cup = box(0, 0, 14), box(5, 5, 5)
    found = settled([plate, cup], [1, 0.95])
    assert torch.equal(found.masks, torch.stack([plate & ~cup, cup]))


def test_a_thing_keeps_the_best_name_scores_of_its_repeats():
    names = [[0.1, 0.2], [0.0, 0.9]]
    found = settled([box(0, 0, 12), box(0, 0, 12, 11)], [1, 0.9], names=names)
    assert found.names.tolist() == [pytest.approx([0.1, 0.9])]


def test_a_faint_proposal_is_neither_a_thing_nor_background():
    found = settled([box(0, 0, 8), box(4, 4, 8)], [1, 0.01])
    assert torch.equal(found.masks, box(0, 0, 8)[None])
    assert torch.equal(found.unsure, box(4, 4, 8) & ~box(0, 0, 8))


@pytest.mark.parametrize(
    ("mask", "fault"),
    [(box(0, 0, 1), {}), (box(0, 0, 8), {"quality": [0.1]}), (box(0, 0, 8), {"surroundings": [2]})],
    ids=["a speck", "a poor outline", "the table"],
)
def test_what_is_no_thing_is_background(mask, fault):
    found = settled([mask], [1.0], **fault)
    assert found.masks.shape == (0, 32, 32) and not found.unsure.any()


def instances(masks, names, unsure=None):
    unsure = torch.zeros(masks.shape[1:], dtype=torch.bool) if unsure is None else unsure
    return Instances(masks, torch.ones(len(masks)), names, unsure)


NOTHING = instances(torch.zeros(0, 32, 32, dtype=torch.bool), torch.zeros(0, 3))


def voted(scores, count=12, empty=0):
    """Frames of a robot in two parts, a cup and a toy. `scores` gives frame n's for each name."""
    masks = torch.stack([box(0, 0, 8), box(0, 12, 8), box(12, 0, 8), box(12, 12, 8)])
    kinds, unsure = torch.tensor([0, 0, 1, 2]), box(28, 28, 4)
    frames = [instances(masks, torch.tensor(scores(n)), unsure) for n in range(count)]
    frames = [NOTHING] * empty + frames
    images = [painted(frame.masks, PAINTS[kinds][: len(frame.masks)]) for frame in frames]
    features = torch.eye(8)[kinds].repeat(count, 1) + 0.02 * torch.randn(4 * count, 8)
    return vote(images, frames, features, torch.ones(len(frames), 3, dtype=torch.bool))


def clear_scores(_):
    """Nothing stands out for "plate", since there is none."""
    return [[0.5, 0.01, 0.1], [0.45, 0.01, 0.1], [0.02, 0.6, 0.1], [0.02, 0.05, 0.105]]


def names_in(labels):
    return labels.name[labels.owner[:, [0, 0, 12, 12], [0, 12, 0, 12]]].tolist()


def test_a_thing_is_named_only_where_a_name_points_at_it():
    labels = voted(clear_scores)
    assert names_in(labels) == [[ROBOT, ROBOT, CUP, UNNAMED]] * 12
    assert labels.name[BACKGROUND] == UNNAMED
    assert (labels.owner[:, 24, 24] == BACKGROUND).all() and (
        labels.owner[:, 30, 30] == UNSURE
    ).all()


def test_other_frames_outvote_the_detectors_slip():
    def scores(frame):
        arm, hand, cup, toy = clear_scores(frame)
        return [arm, hand, toy, cup] if frame == 5 else [arm, hand, cup, toy]

    assert names_in(voted(scores)) == [[ROBOT, ROBOT, CUP, UNNAMED]] * 12


def test_a_robots_parts_are_one_thing_and_look_alikes_get_like_descriptors():
    labels = voted(clear_scores)
    arm, hand, cup, toy = labels.owner[:, [0, 0, 12, 12], [0, 12, 0, 12]].T
    assert torch.equal(arm, hand) and len(arm.unique()) == 1
    assert len({*arm.tolist(), *cup.tolist(), *toy.tolist()}) == 1 + 2 * len(arm)
    cups, toys = labels.descriptor[cup], labels.descriptor[toy]
    assert torch.cdist(cups, cups).max() < 0.4 and torch.cdist(cups, toys).min() > 1


def test_a_gripper_is_part_of_the_robot_even_if_a_wrist_camera_sees_it_alone():
    """It looks little like a robot, but touches the arm in every frame that shows the arm."""
    masks = torch.stack([box(0, 0, 8), box(0, 8, 8), box(20, 20, 8)])
    scores = torch.tensor([[0.5, 0, 0], [0.1, 0, 0], [0.15, 0, 0]]) + 1e-3
    shown = [torch.tensor([0, 1, 2])] * 12 + [torch.tensor([1, 2])] * 8
    frames = [instances(masks[things], scores[things]) for things in shown]
    images = [painted(masks[things], PAINTS[things]) for things in shown]
    features = torch.eye(8)[torch.cat(shown)] + 0.02 * torch.randn(52, 8)
    labels = vote(images, frames, features, torch.ones(20, 3, dtype=torch.bool))
    assert (labels.name[labels.owner[:, 0, 8]] == ROBOT).all()
    assert (labels.name[labels.owner[:, 20, 20]] != ROBOT).all()


def test_frames_without_things_are_all_background():
    labels = voted(clear_scores, empty=2)
    assert (labels.owner[:2] == BACKGROUND).all()
    assert names_in(labels)[2:] == [[ROBOT, ROBOT, CUP, UNNAMED]] * 12

    bare = voted(clear_scores, count=0, empty=2)
    assert (bare.owner == BACKGROUND).all() and bare.name.tolist() == [UNNAMED]
    assert draw_crops(bare, 8).colours.isfinite().all()


def test_merging_gives_a_chain_of_pieces_to_its_first_slot_and_loses_no_cell():
    shares, same = torch.rand(2, 4, 6), torch.zeros(2, 4, 4, dtype=torch.bool)
    same[0, [0, 2, 2, 3], [2, 0, 3, 2]] = True
    joined = merging(same) @ shares
    torch.testing.assert_close(joined[0, 0], shares[0, [0, 2, 3]].sum(0))
    assert torch.equal(joined[0, 1], shares[0, 1]) and not joined[0, 2:].any()
    assert torch.equal(joined[1], shares[1])


def test_a_crops_labels_lie_on_its_pixels(prepared):
    labels = prepared("distilled").world.extractor.labels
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

    monkeypatch.delattr(distilled, "Teachers")
    agent = composer.load("run")
    assert agent.policy.vision.world_model.extractor.labels is None
    assert len(agent.act(dots(0)[0] | {"instruction": ""}).slot_names) == 3

"""How the teachers' proposals become instance masks, names and descriptors."""

import pytest
import torch
from painted_scenes import CUP, PAINTS, box, painted, proposals

from perception.extractors.distilled.crops import draw_crops
from perception.extractors.distilled.grouping import merging
from perception.extractors.distilled.instances import Instances, settle
from perception.extractors.distilled.labels import BACKGROUND, UNSURE, vote
from perception.names import ROBOT, UNNAMED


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


def test_a_strange_object_is_no_robot_though_it_scores_as_high_for_that_word():
    """As on robomimic's Square, where the detector likes a peg still more as an "object"."""
    masks = torch.stack([box(0, 0, 8), box(0, 20, 8), box(20, 20, 8)])
    found = instances(masks, torch.tensor([[0.08, 0, 0]] * 3) + 1e-3)
    frames = [found._replace(score=torch.tensor([0.1, 0.1, 0.4]))] * 12
    features = torch.eye(8)[:3].repeat(12, 1) + 0.02 * torch.randn(36, 8)
    labels = vote([painted(masks, PAINTS[:3])] * 12, frames, features, torch.ones(12, 3) > 0)
    is_robot = labels.name[labels.owner[:, [0, 0, 20], [0, 20, 20]]] == ROBOT
    assert is_robot.tolist() == [[True, True, False]] * 12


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

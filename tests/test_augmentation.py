import numpy as np
import pytest
import torch

import composer
from composer.data.cache import FrameCache
from composer.data.dataset import Frame
from composer.data.mirror import MIRRORS, Mirrored
from composer.data.replay_buffer import write_replay_buffer
from composer.data.sampler import Sampler
from composer.recipe.stages import Augmentation, Points
from composer.training.augmentation import with_drift, with_shifted_images

POINTS = Points(state=[0, 1], action=[1, 2], extent=80)


def dot_in(image):
    """Where the lit pixel's centre is, as x and y out of 80."""
    return (np.argwhere(image[..., 0] > 0)[0][::-1] + 0.5) * 10


@pytest.fixture
def dotted(tmp_path):
    """The state is where the dot is, and so is the action, after a column of its own."""
    image = np.zeros((8, 8, 3), np.uint8)
    image[2, 4] = 200
    frame = Frame(images={"img": image}, state=dot_in(image), action=np.r_[7, dot_in(image)])
    write_replay_buffer(tmp_path, [[frame] * 2, [frame] * 3], {})
    return composer.open_dataset(tmp_path)


@pytest.mark.parametrize(
    ("mirror", "expected"),
    list(zip(MIRRORS, [(35, 25), (45, 55), (25, 45), (55, 35)], strict=True)),
)
def test_a_mirror_moves_the_image_the_state_and_the_action_alike(dotted, mirror, expected):
    both = Mirrored(dotted, Augmentation(mirror=mirror, points=POINTS))
    frames = FrameCache(both, ["img"])
    assert frames.lengths.tolist() == [2, 3, 2, 3]
    for row, place in ((4, (45, 25)), (5, expected)):
        assert tuple(dot_in(frames.images("img", np.array(row)))) == place
        assert tuple(frames.state[row]) == place and tuple(frames.action[row]) == (7, *place)


def test_a_shift_moves_a_whole_sample_alike(dotted):
    frame = dotted[0][0]
    image, state, action = map(
        torch.tensor, (frame["images"]["img"], frame["state"], frame["action"])
    )
    batch = {
        "images": {"img": image.expand(64, 2, -1, -1, -1)},
        "state": state.expand(64, -1),
        "past_state": state.expand(64, 1, -1),
        "actions": action.expand(64, 4, -1),
        "previous_action": action.expand(64, -1),
    }
    varied = with_shifted_images(batch, Augmentation(shift=2, points=POINTS), "img")
    dots = np.array([[dot_in(image) for image in clip] for clip in varied["images"]["img"].numpy()])
    for points in (varied["state"][:, None], varied["past_state"], varied["actions"][:, :2, 1:]):
        assert (dots == points.numpy()).all()
    assert set(dots[:, 0, 0]) == {25, 35, 45, 55, 65}
    assert (varied["actions"][..., 0] == 7).all() and (batch["state"] == state).all()


def test_a_history_never_reaches_into_another_episode():
    sampler = Sampler(np.array([0, 3]), np.array([3, 4]), [0])
    windows = sampler.draw(0, 64, 1)
    rows, known = sampler.past(windows, 2)
    found = {now: (*r, *k) for now, r, k in zip(windows.rows[:, 0], rows, known, strict=True)}
    assert found[3] == (3, 3, False, False)
    assert found[4] == (3, 3, True, False)
    assert found[6] == (5, 4, True, True)


def test_drift_puts_the_robot_off_course_and_leads_it_back_before_the_next_decision(make_policy):
    relative = "actions.relative_to=[2, 0, null, null, null, null, null]"
    policy, _ = make_policy(relative, "execution.execute=4", "head.horizon=6")
    batch = {
        "state": torch.zeros(64, 15),
        "other_state": torch.arange(1.0, 16).expand(64, -1),
        "past_state": torch.zeros(64, 1, 15),
        "previous_action": torch.zeros(64, 7),
        "actions": torch.zeros(64, 6, 7),
    }
    moved = with_drift(batch, 0.5, policy)
    state, actions = moved["state"], moved["actions"]
    assert state.any(0).nonzero().flatten().tolist() == [0, 2]
    assert 0 <= state[:, 0].min() < 0.1 and 0.4 < state[:, 0].max() <= 0.5
    torch.testing.assert_close(moved["past_state"][:, 0], state)
    torch.testing.assert_close(moved["previous_action"][:, :2], state[:, [2, 0]])
    left = torch.tensor([0.75, 0.5, 0.25, 0, 0, 0])[:, None]
    torch.testing.assert_close(actions[..., :2], left * state[:, None, [2, 0]])
    assert not actions[..., 2:].any()


def test_another_episode_is_met_at_the_same_share_of_its_length():
    sampler = Sampler(np.array([0, 10]), np.array([10, 20]), [0])
    windows = sampler.draw(0, 200, 1)
    other = sampler.elsewhere(windows, np.random.default_rng(0))
    assert set(other[windows.rows[:, 0] == 3]) == {3, 16} and other.max() == 29

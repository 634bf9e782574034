import pytest
import torch

from composer.recipe.model import TopKSelector
from skills.dwell_time import Candidates, DwellTimeLoss
from skills.selector import AtRandom, TopK


def top_k(**settings):
    for_training = {"kind", "decoys", "order", "flat", "evidence", "arms", "state"}
    return TopK(4, 3, **TopKSelector(**settings).model_dump(exclude=for_training))


def scenes(batch):
    """Three objects in random order, each a one-hot kind and a value, and a task naming a kind."""
    kinds = torch.rand(batch, 3).argsort(-1)
    slots = torch.cat([torch.eye(3)[kinds], torch.randn(batch, 3, 1)], -1)
    wanted = torch.randint(3, (batch,))
    return (
        slots,
        torch.ones(batch, 3, dtype=torch.bool),
        torch.eye(3)[wanted],
        (kinds == wanted[:, None]).int().argmax(-1),
    )


def train(modules, loss, steps=300):
    optimizer = torch.optim.Adam(torch.nn.ModuleList(modules).parameters(), 5e-3)
    for step in range(steps):
        optimizer.zero_grad()
        loss(step / steps).backward()
        optimizer.step()


def accuracy(selector):
    slots, allowed, task, right = scenes(200)
    return (selector.eval()(slots, allowed, task, None).index[:, 0] == right).float().mean()


@pytest.mark.parametrize("k", [1, 2, 3])
@pytest.mark.parametrize("progress", [0.0, 1.0])
def test_the_action_loss_reaches_the_scorer(k, progress):
    selector, (slots, allowed, task, _) = top_k(k=k), scenes(8)
    selector(slots, allowed, task, None, progress).take(slots)[:, 0].square().sum().backward()
    assert all(weight.grad.any() for weight in selector.parameters())


def test_the_action_loss_alone_finds_the_informative_slot():
    selector = top_k(k=1, relaxed=0.5)

    def loss(progress):
        slots, allowed, task, right = scenes(64)
        chosen = selector(slots, allowed, task, None, progress).take(slots)
        return (chosen[:, 0, 3] - slots[range(64), right, 3]).square().mean()

    train([selector], loss)
    assert accuracy(selector) > 0.95


@pytest.mark.parametrize(("flat", "all_evidence"), [(True, False), (False, False), (False, True)])
def test_hindsight_finds_the_visited_object_and_leaves_the_spare_place_empty(flat, all_evidence):
    selector = top_k(k=2)
    hindsight = DwellTimeLoss(
        1, state_width=2, order="arrival", flat=flat, all_evidence=all_evidence
    )

    def loss(progress):
        slots, allowed, task, right = scenes(64)
        origins = 2 * torch.rand(64, 3, 2) - 1
        goal = origins[range(64), right].flip(-1) * torch.tensor([0.5, -0.8])
        path = torch.randn(64, 1, 2).lerp(
            goal[:, None], torch.linspace(0.3, 2, 12).clamp(max=1)[:, None]
        )
        selection = selector(slots, allowed, task, None, progress)
        candidates = Candidates(origins, slots[..., :1], allowed, torch.zeros(64, 3))
        return hindsight(selection.log_probs, candidates, path[:, 0], path)

    train([selector, hindsight], loss)
    assert accuracy(selector) > 0.95
    assert (selector(*scenes(200)[:3], None).index[:, 1] == 3).float().mean() > 0.95


@pytest.mark.parametrize(("busy", "expected"), [(1, [1, 2]), (0, [2, 3])], ids=["both", "one idle"])
def test_each_arm_selects_its_own_object(busy, expected):
    """The first arm goes to object 1 if it is busy, and the second to object 2."""
    selector = top_k(k=2)
    hindsight = DwellTimeLoss(3, 4, order="arrival", flat=False, all_evidence=False, arms=2)
    slots, allowed, task, _ = scenes(64)
    slots = torch.eye(3, slots.shape[2]).expand(64, -1, -1)

    def loss(progress):
        origins = 2 * torch.rand(64, 3, 2) - 1
        origins[:, 0] = 0
        path = torch.cat([busy * origins[:, 1], origins[:, 2]], -1)[:, None].expand(-1, 12, -1)
        path = path + 0.3 * (torch.arange(12) > 3)[:, None] * torch.randn(64, 12, 4)
        selection = selector(slots, allowed, task, None, progress)
        candidates = Candidates(origins, slots[..., :3], allowed, torch.zeros(64, 3))
        return hindsight(selection.log_probs, candidates, path[:, 0], path)

    train([selector, hindsight], loss)
    chosen = selector.eval()(slots, allowed, task, None).index
    assert chosen.tolist() == [expected] * 64


@pytest.mark.parametrize("make", [lambda: top_k(k=2, empty=False), lambda: AtRandom(2)])
def test_barred_slots_are_never_chosen_and_none_is_chosen_twice(make):
    slots, allowed, task, _ = scenes(50)
    allowed[:, 0] = allowed[:25, 1] = False
    selection = make().eval()(slots, allowed, task, torch.rand(50, 3))
    assert selection.index.sort(-1).values.tolist() == [[2, 3]] * 25 + [[1, 2]] * 25
    assert not selection.take(slots)[:25, 1].any()


def test_a_choice_does_not_depend_on_its_batch_mates():
    selector, (slots, allowed, task, _) = top_k(k=1).eval(), scenes(8)
    alone = selector(slots[:1], allowed[:1], task[:1], None)
    torch.testing.assert_close(selector(slots, allowed, task, None).scores[:1], alone.scores)


def test_exploration_noise_falls_on_schedule_and_is_off_at_inference():
    selector = top_k(k=1, exploration=0.5)
    slots, allowed, task, _ = scenes(4000)

    def variance(progress):
        selection = selector(slots, allowed, task, None, progress)
        noisy = selection.log_probs[:, 0, :3] - selection.log_probs[:, 0, 3:]
        return (noisy - selection.scores).var().item()

    assert [variance(p) for p in (0, 0.25, 0.9)] == pytest.approx([1, 0.55, 0.1], rel=0.1)
    selector.eval()
    assert variance(0) < 1e-9


def test_the_entropy_bonus_favours_doubt_and_fades():
    selector, even, sure = top_k(), torch.zeros(1, 4), torch.tensor([[9.0, 0, 0, 0]])
    assert selector.entropy_loss(even, 0) < selector.entropy_loss(sure, 0)
    assert selector.entropy_loss(even, 1) == 0


def test_the_information_term_is_zero_only_for_a_choice_that_ignores_the_scene():
    selector, (slots, allowed, task, _) = top_k(), scenes(64)

    def loss(slots):
        return selector.information_loss(
            selector.score(slots, allowed, task), slots, allowed, task
        ).item()

    assert loss(slots[:1].expand_as(slots)) == pytest.approx(0, abs=1e-6)
    assert loss(100 * slots) < -0.05

"""Names: how they are found in instructions, and what they tell the selector."""

import pytest
import torch
from torch.utils.data import default_convert

import composer
from composer.data.cache import FrameCache
from composer.training.batches import Batches
from composer.training.frozen import Sentences
from composer.training.losses import policy_losses
from perception.names import (
    MOST_NAMES,
    ROBOT,
    UNNAMED,
    candidate_names,
    mentions,
    phrases_in,
)
from perception.slots import SIZE
from skills.dwell_time import WAYPOINTS, Candidates, DwellTimeLoss


@pytest.mark.parametrize(
    ("instruction", "phrases"),
    [
        ("put the banana on the plate", ["banana", "plate"]),
        ("Pick up the RED block, then drop it into a bowl.", ["red block", "bowl"]),
        ("open drawer and lift cup", ["drawer", "cup"]),
        ("push the T-shaped block to the left", ["t-shaped block"]),
        ("take the cup and put the cup down", ["cup"]),
        ("lift the very big dark red block", ["dark red block"]),
        ("grab the crème brûlée", ["crème brûlée"]),
        ("please move up", []),
        ("", []),
    ],
)
def test_an_instruction_gives_its_noun_phrases_in_order(instruction, phrases):
    assert phrases_in(instruction) == phrases


def test_candidates_are_the_robot_the_listed_and_then_the_commonest():
    instructions = ["lift the cup", "push the cup to the mat", *["lift the plate"] * 3]
    assert candidate_names(instructions, []) == ["robot", "plate", "cup", "mat"]
    listed = ["mat", "robot", "sponge"]
    assert candidate_names(instructions, listed) == ["robot", "mat", "sponge", "plate", "cup"]
    assert candidate_names([""], [])[ROBOT] == "robot"


def test_only_the_rarest_phrases_are_left_out_of_a_long_list():
    instructions = [f"lift the toy{n}" for n in range(2 * MOST_NAMES)] + ["lift the cup"] * 2
    names = candidate_names(instructions, ["sponge"])
    assert names[:3] == ["robot", "sponge", "cup"] and len(names) == 2 + MOST_NAMES


@pytest.mark.parametrize(
    ("instruction", "expected"),
    [
        ("put the cup on the plate", [0, 2, 1, 0]),
        ("put the PLATE under the cup, and wash the plate", [0, 1, 2, 0]),
        ("robot, open the cupboard", [0, 0, 0, 0]),
        ("lift the no. 2 pen", [0, 0, 0, 1]),
        ("lift the not 2 pen", [0, 0, 0, 0]),
    ],
)
def test_mentions_count_whole_names_in_their_order(instruction, expected):
    assert mentions(instruction, ["robot", "plate", "cup", "No. 2 pen"]) == expected


@pytest.mark.parametrize(("all_evidence", "second"), [(True, 1), (False, 3)])
def test_a_named_goal_gets_a_place_though_the_robot_never_goes_there(all_evidence, second):
    """The robot stays at slot 0. Slot 1 is named, slot 2 is not, and 3 leaves the place empty."""
    hindsight = DwellTimeLoss(1, 2, order="arrival", flat=True, all_evidence=all_evidence)
    hindsight.projection.data = 10 * torch.eye(3, 2)
    origins = 2 * torch.rand(8, 3, 2) - 1
    path = origins[:, :1].expand(-1, WAYPOINTS, -1) @ (5 * hindsight.projection.data[:2])
    present, mention = torch.ones(8, 3, dtype=torch.bool), torch.tensor([1, 2, 0]).expand(8, -1)
    scores = torch.zeros(8, 2, 4, requires_grad=True)
    log_probs = (scores - 200 * torch.tensor([[0, 0, 0, 0], [1, 0, 0, 0]])).log_softmax(-1)
    candidates = Candidates(origins, torch.zeros(8, 3, 1), present, mention)
    hindsight(log_probs, candidates, path[:, 0], path).backward()
    assert scores.grad.argmin(-1).tolist() == [[0, second]] * 8


@pytest.mark.parametrize(
    ("mention", "picks"), [([2, 1, -1], [1, 0]), ([2, -1, -1], [3, 0]), ([0, -1, -1], [0, 3])]
)
def test_places_follow_the_instruction_and_stay_empty_for_what_is_out_of_view(mention, picks):
    """The robot stays at slot 0, which wins the first place only where names do not decide."""
    hindsight = DwellTimeLoss(1, 2, order="mention", flat=True, all_evidence=True)
    hindsight.projection.data = 10 * torch.eye(3, 2)
    origins = 2 * torch.rand(8, 3, 2) - 1
    path = origins[:, :1].expand(-1, WAYPOINTS, -1) @ (5 * hindsight.projection.data[:2])
    scores, taken = torch.zeros(8, 2, 4, requires_grad=True), torch.zeros(2, 4)
    taken[1, picks[0]] = picks[0] < 3
    present, mention = torch.ones(8, 3, dtype=torch.bool), torch.tensor(mention).expand(8, -1)
    candidates = Candidates(origins, torch.zeros(8, 3, 1), present, mention)
    hindsight((scores - 200 * taken).log_softmax(-1), candidates, path[:, 0], path).backward()
    assert scores.grad.argmin(-1).tolist() == [picks] * 8


def test_training_pushes_the_named_slot_up_and_the_robots_down(
    make_policy, recording, stub_text, monkeypatch
):
    settings = ["world.kind=distilled", "world.slots=3", "selector.evidence=all", "selector.k=1"]
    settings += ["selector.decoys=0", "selector.noise=[0, 0]"]
    policy, recipe = make_policy(*settings, names=["robot", "cup", "plate"])
    frames = FrameCache(composer.open_dataset(recording), ["static"])
    frames.instructions = ["robot, point at the cup"] * len(frames.instructions)
    sentences = Sentences(stub_text, frames.instructions)
    batch = default_convert(
        Batches(policy, recipe.stages["policy"], frames, sentences, [0], None)[0]
    )
    slots = torch.zeros(4, 3, policy.vision.world_model.slot_width)
    slots[..., SIZE] = 1  # Alike in all but their names.
    batch["scene"] = batch["first_scene"] = slots
    names, scores = torch.tensor([ROBOT, UNNAMED, 1]), torch.zeros(4, 3, requires_grad=True)
    monkeypatch.setattr(policy.vision.world_model.extractor, "names", lambda _: names.expand(4, -1))
    monkeypatch.setattr(policy.vision.selector, "score", lambda *_: scores)

    def pull():
        loss = policy_losses(policy, batch, {"hindsight"}, 1.0)[0]["hindsight"]
        return -torch.autograd.grad(loss, scores)[0]

    assert (pull().sign() == torch.tensor([-1, -1, 1])).all()
    names[2] = UNNAMED
    assert (pull().sign() == torch.tensor([-1, 1, 1])).all()

import open_clip
import pytest
import torch

from composer.recipe.loader import load_recipe
from perception.clip import pretrained_clip
from perception.text import TextEncoder
from skills.router import Route, Router
from skills.skill_swap import Targets, swap_skills
from skills.vocabulary import label_chunks


def test_the_gate_is_exactly_one_hot_and_carries_a_gradient():
    router = Router(8, 16, tokens=3, width=32, layers=1, expansion=2)
    route = router(torch.randn(5, 3, 32))
    assert torch.equal(route.gate, torch.eye(8)[route.logits.argmax(-1)])
    (route.gate * torch.arange(8)).sum().backward()
    assert router.classify[0].weight.grad.any()


def test_two_opposite_clusters_do_not_count_as_orthogonal():
    def cost(skills):
        return Route(None, None, None, None, skills).orthogonality()

    assert cost(torch.eye(4)) == 0
    assert cost(torch.tensor([[1.0, 0], [1, 0], [-1, 0], [-1, 0]])) == pytest.approx(1)


@pytest.mark.parametrize(
    ("action", "gripper_before", "name"),
    [
        ([0.5, 0.5, 0.6, 0, 0, 0, 1], 1, "translate"),
        ([0.1, 0, 0.6, 0, 0, 0, -1], -1, "move up"),
        ([0.1, 0, -0.6, 0, 0, 0, 1], 1, "move down"),
        ([0, 0, 0, -0.5, 0.1, 0.1, 1], 1, "roll"),
        ([0, 0, 0, 0.1, 0.5, 0.1, 1], 1, "rotate"),
        ([0, 0, 0, 0.1, 0.1, -0.5, 1], 1, "yaw"),
        ([1, 0, 0, 0, 0, 0, 1], -1, "open the gripper"),
        ([1, 0, 0, 0, 0, 0, -1], 1, "close the gripper"),
    ],
)
def test_a_chunk_is_labelled_by_its_motion_and_not_by_its_padding(action, gripper_before, name):
    skills = load_recipe("sdp_calvin")[0].router.skills
    chunk = torch.tensor([[action, action, [9, 0, 9, 0, 0, 0, -action[6]]]], dtype=torch.float32)
    before = torch.tensor([[0.0] * 6 + [gripper_before]])
    assert (
        skills[label_chunks(skills, chunk, torch.tensor([[True, True, False]]), before)].name
        == name
    )


def test_sentences_are_embedded_as_real_clip_does_it_also_after_rebuilding(small_text):
    sentences = ["open the drawer", "Put the red block on top of the green one, please."]
    reference = open_clip.create_model("ViT-B-32-quickgelu", "openai").eval()
    with torch.no_grad():
        expected = reference.encode_text(open_clip.tokenize(sentences), normalize=True)
    words = small_text[1].partition("=")[2]
    text = TextEncoder.pretrained(words, pretrained_clip("ViT-B-32-quickgelu", "openai"))
    rebuilt = TextEncoder(text.config)
    rebuilt.load_state_dict(text.state_dict())
    for encoder in (text, rebuilt):
        torch.testing.assert_close(encoder(sentences).sentence, expected, atol=1e-4, rtol=0)
    assert torch.equal(rebuilt(sentences).words, text(sentences).words)


def test_clip_weights_for_another_activation_are_refused():
    with pytest.raises(ValueError, match="quickgelu"):
        pretrained_clip("ViT-B-32", "openai")


def test_a_swapped_lesson_shows_the_skill_that_it_is_labelled_with():
    skills = load_recipe("sdp_calvin")[0].router.skills
    previous = torch.zeros(400, 7)
    previous[:, 6] = torch.randn(400).sign()
    actions = torch.randn(400, 1, 7).repeat(1, 4, 1)
    actions[..., 6] = previous[:, None, 6]
    actions[:80, 2:, 6] *= -1
    valid = torch.ones(400, 4, dtype=torch.bool)
    labels = label_chunks(skills, actions, valid, previous)
    probs = 0.9 * torch.eye(8)[labels] + 0.1 * torch.eye(8)[0]
    targets = swap_skills(skills, Targets(labels, actions, valid), probs, previous, share=0.5)

    swapped, motions = targets.skill != labels, targets.skill < 6
    assert swapped.float().mean() == pytest.approx(0.5, abs=0.1)
    assert 0 not in targets.skill[swapped]
    assert torch.equal(targets.actions[~swapped], actions[~swapped])
    assert torch.equal(
        label_chunks(skills, targets.actions, valid, previous)[motions], targets.skill[motions]
    )
    assert (targets.actions[targets.skill == 6, -1, 6] == 1).all()
    assert (targets.actions[targets.skill == 7, -1, 6] == -1).all()

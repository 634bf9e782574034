import pytest
import torch

from skills.condition import Condition
from skills.heads.base import masked_mean
from skills.heads.diffusion import DiffusionHead
from skills.heads.flow import FlowHead, draw_times
from skills.layers import sinusoid
from skills.lora_ffn import LoraFeedForward
from skills.router import SKILL_WIDTH

KINDS = ["diffusion", "flow", "act", "regression"]


def condition(batch):
    gate = torch.eye(8)[torch.arange(batch) % 8]
    return Condition(
        torch.randn(batch, 3, 32), torch.randn(batch, 15), torch.randn(8, SKILL_WIDTH), gate
    )


@pytest.mark.parametrize("kind", KINDS)
def test_a_head_learns_what_its_condition_asks_for(make_policy, kind):
    head = make_policy(f"head.kind={kind}")[0].head
    given, valid = condition(4), torch.ones(4, 4, dtype=torch.bool)
    target = torch.randn(4, 1, 7).expand(-1, 4, -1)
    many = given._replace(
        **{k: getattr(given, k).repeat_interleave(4, 0) for k in ("tokens", "state", "gate")}
    )
    optimizer = torch.optim.Adam(head.parameters(), 5e-3)
    for _ in range(250):
        optimizer.zero_grad()
        head.loss(many, target.repeat_interleave(4, 0), valid.repeat(4, 1))["action"].backward()
        optimizer.step()
    assert (head.eval().sample(given, torch.randn(4, 4, 7)) - target).abs().mean() < 0.25


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("horizon", [1, 5])
def test_a_fully_padded_chunk_costs_nothing(make_policy, kind, horizon):
    head = make_policy(f"head.kind={kind}", f"head.horizon={horizon}", "head.execute=1")[
        0
    ].head.eval()
    actions = torch.randn(2, horizon, 7)
    assert (
        head.loss(condition(2), actions, torch.zeros(2, horizon, dtype=torch.bool))["action"] == 0
    )
    assert head.sample(condition(2), actions).shape == actions.shape


def test_padding_neither_shrinks_the_loss_nor_gets_a_gradient():
    errors = torch.ones(1, 8, 7, requires_grad=True)
    loss = masked_mean(errors, torch.arange(8)[None] < 2)
    loss.backward()
    assert loss == 1
    assert not errors.grad[:, 2:].any()


@pytest.mark.parametrize("steps", [1, 4, 10])
def test_flow_lands_on_the_target_given_the_true_velocity(steps):
    target = torch.randn(2, 10, 7)
    head = FlowHead(
        lambda actions, time, _: (target - actions) / (1 - time[..., None]), steps=steps
    )
    torch.testing.assert_close(head.sample(None, torch.randn_like(target)), target)


def test_flow_times_lean_to_the_noisy_end():
    assert draw_times(100_000).mean() == pytest.approx(0.4, abs=0.005)


def test_diffusion_starts_from_pure_noise_and_does_not_clip():
    levels = []

    def oracle(actions, level, _):
        levels.append(round(level.item(), 2))
        return torch.full_like(actions, 2.5)

    assert (DiffusionHead(oracle, steps=4).sample(None, torch.randn(1, 4, 2)) == 2.5).all()
    assert levels == [0.99, 0.74, 0.49, 0.24]


def test_neighbouring_noise_levels_stay_apart_in_bf16():
    with torch.autocast("cpu"):
        first, second = sinusoid(torch.tensor([0.936, 0.937]), 16).bfloat16()
    assert not torch.equal(first, second)


def test_each_action_can_have_its_own_noise_level(make_policy):
    trunk, given, actions = make_policy()[0].head.denoiser, condition(1), torch.randn(1, 4, 7)
    shared = trunk(actions, torch.full((1, 1), 0.5), given)
    torch.testing.assert_close(trunk(actions, torch.full((1, 4), 0.5), given), shared)
    assert not torch.allclose(trunk(actions, torch.linspace(0, 1, 4)[None], given), shared)


def test_the_lora_layer_is_the_papers_formula_for_the_chosen_skill():
    layer, tokens, skills = LoraFeedForward(32, 8, rank=4), torch.randn(1, 5, 32), torch.randn(3, 8)
    switch, value, up = layer.generate(skills[2]).view(3, 4, 32)
    hidden = torch.nn.functional.silu(tokens @ switch.T / 32**0.5) * (tokens @ value.T / 32**0.5)
    expected = layer.shared(tokens) + hidden @ up / 4**0.5
    torch.testing.assert_close(
        layer(tokens, Condition(None, None, skills, torch.tensor([[0.0, 0, 1]]))), expected
    )


@pytest.mark.parametrize("conditioning", ["lora", "film", "add", "concat", "none"])
def test_the_skill_reaches_the_action_unless_it_is_left_out(make_policy, conditioning):
    head, given = make_policy(f"head.conditioning={conditioning}")[0].head, condition(1)
    noise, other = torch.randn(1, 4, 7), given._replace(gate=given.gate.roll(1))
    assert torch.equal(head.sample(given, noise), head.sample(other, noise)) == (
        conditioning == "none"
    )

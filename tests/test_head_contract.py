"""What every head promises, on every trunk."""

import pytest
import torch

from composer.recipe.heads import HEADS

SETTINGS = [f"kind={kind}" for kind in HEADS.built_in] + [
    "kind=diffusion sampler=ddpm",
    "kind=diffusion schedule=edm",
    "kind=diffusion schedule=edm sampler=ddpm",
]

pytestmark = [
    pytest.mark.parametrize("settings", SETTINGS),
    pytest.mark.parametrize("trunk", ["transformer", "mlp", "unet"]),
]


def test_it_learns_what_the_scene_and_the_skill_ask_for(
    make_head, condition, teach, settings, trunk
):
    head, base = make_head(f"{settings} trunk={trunk}"), condition(2)
    scene, skill = torch.arange(16) % 2, torch.arange(16) // 2 % 2
    given = base._replace(tokens=base.tokens[scene], state=base.state[scene], gate=base.gate[skill])
    target = (torch.stack([scene, skill], -1) * 2 - 1.0)[:, None].expand(-1, 4, -1)
    teach(head, given, target, steps=120)
    assert (head.sample(given, torch.randn(16, 4, 2)) - target).abs().mean() < 0.3


@pytest.mark.parametrize("horizon", [1, 5, 10, 16])
def test_any_horizon_works_and_padding_costs_nothing(
    make_head, condition, settings, trunk, horizon
):
    head = make_head(f"{settings} trunk={trunk} horizon={horizon} blocks=3")
    actions, valid = torch.randn(2, horizon, 2), torch.zeros(2, horizon, dtype=torch.bool)
    assert head.loss(condition(2), actions, valid)["action"] == 0
    assert head.loss(condition(2), actions, ~valid)["action"] > 0
    assert head.sample(condition(2), actions).shape == actions.shape


def test_a_sample_depends_on_its_own_condition_and_noise_alone(
    make_head, condition, settings, trunk
):
    head, given, noise = make_head(f"{settings} trunk={trunk}"), condition(3), torch.randn(3, 4, 2)
    together = head.sample(given, noise)
    torch.testing.assert_close(head.sample(given.rows(slice(1)), noise[:1]), together[:1])
    is_random = HEADS.built_in[settings.split()[0].removeprefix("kind=")]().is_random
    assert torch.equal(head.sample(given, -noise), together) != is_random


def test_every_weight_gets_a_gradient_in_bf16(make_head, condition, settings, trunk):
    head = make_head(f"{settings} trunk={trunk} blocks=3").train()
    with torch.autocast("cpu"):
        losses = head.loss(condition(8), torch.randn(8, 4, 2), torch.ones(8, 4, dtype=torch.bool))
    losses["action"].backward()
    idle = {name for name, weight in head.named_parameters() if not weight.grad.any()}
    # ACT and regression give their trunk a chunk of zeros, so its first weights have nothing to do.
    first = ("actions", "down.0.0.first.0", "down.0.0.skip")
    assert idle <= {f"decoder.{layer}.weight" for layer in first}

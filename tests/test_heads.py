"""The mathematics of each head, against known answers."""

import pytest
import torch

from skills.condition import Condition
from skills.heads.base import masked_mean
from skills.heads.diffusion import DiffusionHead, generators
from skills.heads.edm import SIGMA_DATA, EdmHead, sigma_at
from skills.heads.flow import FlowHead, draw_times
from skills.layers import sinusoid
from skills.lora_ffn import LoraFeedForward
from skills.trunks.base import Trunk


class Exact(Trunk):
    """A trunk that computes a known function of the noisy actions and their level."""

    def __init__(self, function):
        super().__init__()
        self.function = function

    def given(self, condition):
        return lambda actions, level: self.function(actions, level, condition)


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
        Exact(lambda actions, time, _: (target - actions) / (1 - time[..., None])), steps=steps
    )
    torch.testing.assert_close(head.sample(None, torch.randn_like(target)), target)


@pytest.mark.parametrize(("times", "mean"), [("beta", 0.4), ("uniform", 0.5)])
def test_flow_times_have_their_distributions_mean(times, mean):
    assert draw_times(100_000, times).mean() == pytest.approx(mean, abs=0.005)


@pytest.mark.parametrize("sampler", ["ddim", "ddpm"])
def test_diffusion_starts_from_pure_noise_and_does_not_clip(sampler):
    levels = []

    def oracle(actions, level, _):
        levels.append(round(level.item(), 2))
        return torch.full_like(actions, 2.5)

    head = DiffusionHead(Exact(oracle), steps=4, sampler=sampler)
    assert (head.sample(None, torch.randn(1, 4, 2)) == 2.5).all()
    assert levels == [0.99, 0.74, 0.49, 0.24]


@pytest.mark.parametrize("sampler", ["ddim", "ddpm"])
@pytest.mark.parametrize("schedule", ["cosine", "edm"])
def test_given_the_ideal_denoiser_samples_have_the_datas_spread(schedule, sampler):
    def ideal(noisy, level, _):
        signal = head.signals[round(100 * level[0].item())]
        return signal.sqrt() * SIGMA_DATA**2 * noisy / (signal * SIGMA_DATA**2 + 1 - signal)

    if schedule == "cosine":
        head = DiffusionHead(Exact(ideal), steps=100, sampler=sampler)
    else:  # EDM's preconditioning is already ideal for normal data.
        head = EdmHead(Exact(lambda noisy, *_: 0 * noisy), steps=100, sampler=sampler)
    assert head.sample(None, torch.randn(4, 100, 50)).std() == pytest.approx(SIGMA_DATA, rel=0.08)


@pytest.mark.parametrize("steps", [3, 16, 60])
def test_ddim_keeps_to_the_schedule_with_any_number_of_steps(steps):
    def oracle(noisy, level, _):
        signal = head.signal[round(100 * level.item())]
        assert noisy.item() == pytest.approx(signal**0.5 * 2 + (1 - signal) ** 0.5, abs=0.01)
        calls.append(level)
        return torch.full_like(noisy, 2)

    head, calls = DiffusionHead(Exact(oracle), steps=steps, sampler="ddim"), []
    head.sample(None, torch.ones(1, 1, 1))
    assert len(calls) == steps


def test_edm_spans_its_range_of_noise():
    assert sigma_at(torch.tensor([[0.0], [1.0]])).ravel().tolist() == pytest.approx(
        [1e-3, 80], 1e-4
    )


def test_neighbouring_noise_levels_stay_apart_in_bf16():
    with torch.autocast("cpu"):
        first, second = sinusoid(torch.tensor([0.936, 0.937]), 16).bfloat16()
    assert not torch.equal(first, second)


def test_each_action_can_have_its_own_noise_level(make_head, condition):
    trunk, given, actions = make_head().denoiser, condition(1), torch.randn(1, 4, 2)
    shared = trunk(actions, torch.full((1, 1), 0.5), given)
    torch.testing.assert_close(trunk(actions, torch.full((1, 4), 0.5), given), shared)
    assert not torch.allclose(trunk(actions, torch.linspace(0, 1, 4)[None], given), shared)


@pytest.mark.parametrize("causal", [True, False])
def test_a_causal_mask_hides_later_actions(make_head, condition, causal):
    head, given, noise = make_head(f"causal={causal}"), condition(1), torch.randn(1, 4, 2)
    other = torch.cat([noise[:, :2], torch.randn(1, 2, 2)], 1)
    assert torch.equal(head.sample(given, noise)[:, :2], head.sample(given, other)[:, :2]) == causal


def test_the_lora_layer_is_the_papers_formula_for_the_chosen_skill():
    layer = LoraFeedForward(32, 64, 8, rank=4)
    tokens, skills = torch.randn(1, 5, 32), torch.randn(3, 8)
    switch, value, up = layer.generate(skills[2]).view(3, 4, 32)
    hidden = torch.nn.functional.silu(tokens @ switch.T / 32**0.5) * (tokens @ value.T / 32**0.5)
    expected = layer.shared(tokens) + hidden @ up / 4**0.5
    told = layer.read(Condition(None, None, skills, torch.tensor([[0.0, 0, 1]])))
    torch.testing.assert_close(layer(tokens, told), expected)


@pytest.mark.parametrize("trunk", ["transformer", "mlp", "unet"])
@pytest.mark.parametrize("conditioning", ["lora", "film", "add", "concat", "none"])
def test_the_skill_reaches_the_action_unless_it_is_left_out(
    make_head, condition, conditioning, trunk
):
    head, given = make_head(f"conditioning={conditioning} trunk={trunk}"), condition(1)
    noise, other = torch.randn(1, 4, 2), given._replace(gate=given.gate.roll(1))
    same = torch.equal(head.sample(given, noise), head.sample(other, noise))
    assert same == (conditioning == "none")


@pytest.mark.parametrize(
    ("settings", "keeps_both"),
    [
        ("kind=diffusion steps=10", True),
        ("kind=diffusion steps=4 error=absolute", True),
        ("kind=diffusion steps=10 schedule=edm sampler=ddpm", True),
        ("kind=flow steps=10", True),
        ("kind=shortcut steps=1", True),
        ("kind=act latent=2 beta=0.05 spread=1", True),
        ("kind=flow steps=1", False),
        ("kind=regression", False),
    ],
)
def test_two_ways_are_kept_apart_or_averaged(make_head, condition, teach, settings, keeps_both):
    head, given = make_head(f"{settings} trunk=mlp blocks=2"), condition(1)
    sides = (torch.arange(128) % 2 * 2 - 1.0).view(-1, 1, 1).expand(-1, 4, 2)
    teach(head, given.repeated(128), sides, steps=400)
    drawn = head.sample(given.repeated(400), torch.randn(400, 4, 2)).mean((1, 2))
    if keeps_both:
        assert (drawn > 0.6).float().mean() > 0.3 and (drawn < -0.6).float().mean() > 0.3
    else:
        assert drawn.abs().mean() < 0.25


def test_absolute_errors_keep_a_rare_motion_out_of_a_first_guess(make_head, condition, teach):
    given, rare = condition(1), (torch.arange(32) % 4 == 0).view(-1, 1, 1).expand(-1, 4, 2).float()
    guesses = {}
    for error in ("squared", "absolute"):
        teach(head := make_head(f"steps=1 trunk=mlp error={error}"), given.repeated(32), rare, 200)
        guesses[error] = head.sample(given, torch.zeros(1, 4, 2)).mean()
    assert guesses["absolute"].abs() < 0.05 and guesses["squared"] > 0.12


def test_every_layer_of_act_learns_and_none_is_told_the_answer_in_acting(make_head, condition):
    head, given = make_head("kind=act blocks=3 encoder_layers=2"), condition(2)
    noise, valid = torch.randn(2, 4, 2), torch.ones(2, 4, dtype=torch.bool)
    before, losses = head.sample(given, noise), head.loss(given, 5 + noise, valid)
    losses["action"].backward()
    idle = [name for name, weight in head.named_parameters() if not weight.grad.any()]
    assert idle == ["decoder.actions.weight"]  # The queries start from zeros.
    assert not head.training and losses["kl"].isfinite()
    assert torch.equal(head.sample(given, noise), before)


@pytest.mark.parametrize(("predicts", "fits"), [("actions", True), ("velocity", False)])
def test_a_flow_through_a_narrow_mlp_must_predict_the_actions(
    make_head, condition, teach, predicts, fits
):
    head = make_head(f"kind=flow trunk=mlp horizon=64 predicts={predicts}")
    given, target = condition(4), torch.linspace(-1, 1, 128).view(1, 64, 2).expand(4, -1, -1)
    teach(head, given, target, 100)
    with torch.no_grad():
        miss = (head.sample(given, torch.randn(4, 64, 2)) - target).abs().mean()
    assert miss < 0.1 if fits else miss > 0.4


def test_the_cosine_schedule_and_ddpm_are_those_of_diffusers():
    from diffusers.schedulers.scheduling_ddpm import DDPMScheduler

    head = DiffusionHead(Exact(lambda noisy, *_: noisy.sin()), steps=7, sampler="ddpm")
    theirs = DDPMScheduler(
        100, beta_schedule="squaredcos_cap_v2", prediction_type="sample", clip_sample=False
    )
    theirs.set_timesteps(timesteps=head.levels)
    assert head.signal == theirs.alphas_cumprod.tolist()
    actions = noise = torch.randn(3, 4, 2)
    rngs = generators(noise)
    for level in head.levels[:-1]:
        actions = theirs.step(actions.sin(), level, actions, generator=rngs).prev_sample
    torch.testing.assert_close(head.sample(None, noise), actions.sin(), atol=1e-4, rtol=0)

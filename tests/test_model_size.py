"""A model that is too large is refused before its weights fill the memory."""

from functools import partial

import pytest
import torch
from torch.nn.modules.module import register_module_parameter_registration_hook

from composer import parts
from composer.policy.model import Policy
from composer.recipe.loader import load_recipe
from composer.system import limits
from composer.system.errors import InputError


@pytest.mark.parametrize(
    ("memory", "settings", "expected"),
    [
        (10**13, "head.width=16384 head.blocks=99", "the limit is 10,000,000,000"),
        (10**13, "router.width=16384 router.layers=99", "the limit is 10,000,000,000"),
        (8 * 10**9, "head.width=4096 head.blocks=12", "8.0 GB of memory cannot hold them"),
    ],
)
def test_too_large_a_model_is_refused_with_next_to_nothing_stored(
    make_policy, monkeypatch, memory, settings, expected
):
    spec, stored = make_policy()[0].spec, []
    model = load_recipe("sdp_calvin", settings.split())[0].model

    def note(module, name, weight):
        stored.append(0 if weight is None or weight.is_meta else weight.numel())
        assert sum(stored) < 10**8

    monkeypatch.setattr(parts, "memory_bytes", lambda: memory)
    with register_module_parameter_registration_hook(note), pytest.raises(InputError) as refusal:
        parts.require_room(partial(Policy, model, spec, {}), limits.WEIGHTS)
    assert expected in str(refusal.value)


@pytest.mark.parametrize(
    "settings",
    [
        "head.kind=flow head.causal=true",
        "world.kind=distilled head.trunk=unet",
        "world.kind=slot_attention head.kind=act",
        "selector.kind=global encoder.readout=grid",
        "selector.kind=global encoder.readout=grid encoder.views=[4] head.schedule=edm",
    ],
)
def test_a_model_that_fits_passes_and_no_random_number_is_used_up(make_policy, settings):
    policy, _ = make_policy(*settings.split())
    before = torch.get_rng_state()
    parts.require_room(partial(Policy, policy.model, policy.spec, {}), limits.WEIGHTS)
    assert torch.equal(torch.get_rng_state(), before)

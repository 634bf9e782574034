"""What holds for any input, tried on seeded random ones."""

import json

import numpy as np
import pytest
import torch

from composer.data.sampler import Sampler
from composer.policy.normalizer import Normalizer
from composer.recipe.loader import load_recipe, to_yaml
from composer.recipe.model import RandomSelector, TopKSelector

pytestmark = pytest.mark.parametrize("seed", range(12))


def test_windows_are_consecutive_and_stay_in_their_episode(seed):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(1, 12, rng.integers(1, 9))
    first_rows, (length, past) = 1000 * np.arange(len(lengths)), rng.integers(1, 20, 2)
    sampler = Sampler(first_rows, lengths, [seed], rng.uniform(0.5, 2, len(lengths)))
    windows = sampler.draw(step := int(rng.integers(10**6)), 4000, length)
    earlier, known = sampler.past(windows, past)
    start, last = windows.rows[:, :1] % 1000, lengths[windows.episode, None] - 1

    everything = [windows.rows, earlier, windows.before, sampler.waypoints(windows.episode, 5)]
    assert (np.column_stack(everything) // 1000 == windows.episode[:, None]).all()
    assert (windows.rows % 1000 == np.minimum(start + np.arange(length), last)).all()
    assert (windows.valid == (start + np.arange(length) <= last)).all()
    assert (earlier % 1000 == np.maximum(start - 1 - np.arange(past), 0)).all()
    assert (known.sum(1) == np.minimum(start[:, 0], past)).all()
    assert len(np.unique(windows.rows[:, 0])) == lengths.sum()
    assert (sampler.draw(step, 4000, length).rows == windows.rows).all()


@pytest.mark.parametrize("how", ["trimmed", "minmax", "meanstd"])
def test_scaling_can_be_undone_and_ignores_units_and_order(seed, how):
    rng = np.random.default_rng(seed)
    values = rng.standard_t(3, (rng.integers(20, 3000), 4))
    values[:, 3] = 0.3
    size, origin = 10 ** rng.uniform(-6, 3), rng.normal(0, 10)
    plain, other = Normalizer(4), Normalizer(4)
    assert (
        plain.fit(values, how) == other.fit(size * (rng.permutation(values) + origin), how) == [3]
    )

    values = torch.tensor(values, dtype=torch.float32)
    scaled = plain.normalize(values)
    torch.testing.assert_close(plain.unnormalize(scaled), values)
    torch.testing.assert_close(
        other.normalize(size * (values + origin)), scaled, atol=1e-3, rtol=1e-3
    )
    assert (scaled.abs() <= 1.001).float().mean() > (0.5 if how == "meanstd" else 0.99)
    assert plain.normalize(torch.full((4,), 0.301))[3].abs() < 1


def nested(settings):
    tree = {}
    for key, value in settings.items():
        *parents, name = key.split(".")
        section = tree
        for parent in parents:
            section = section.setdefault(parent, {})
        section[name] = value
    return tree


def test_the_last_layer_to_set_a_key_wins_and_touches_no_other(seed, tmp_path):
    rng = np.random.default_rng(seed)
    choices = {
        "seed": [1, 2, 3],
        "head.kind": ["diffusion", "flow", "act", "regression"],
        "head.width": [32, 64, 160],
        "selector.k": [1, 3, 4],
        "selector.kind": ["topk", "random"],
        "data.cameras": [["static"], ["wrist", "static"]],
        "stages.policy.optimizer.lr": [1e-4, 3e-5, 0.5],
        "stages.world.losses.forecast": [0.0, 2.0],
    }
    *files, typed = layers = [
        {
            key: known[rng.integers(len(known))]
            for key, known in choices.items()
            if rng.random() < 0.4
        }
        for _ in range(rng.integers(2, 6))
    ]
    parent = "sdp_calvin"
    for number, layer in enumerate(files):
        (path := tmp_path / f"{number}.yaml").write_text(
            json.dumps({**nested(layer), "extends": parent})
        )
        parent = path.name
    recipe, _ = load_recipe(path, [f"{key}={json.dumps(value)}" for key, value in typed.items()])

    last = {key: value for layer in layers for key, value in layer.items()}
    if recipe.selector.kind == "topk" and any("random" in layer.values() for layer in layers):
        # A change of kind drops the keys that the new kind lacks, and a change back finds defaults.
        dropped = TopKSelector().model_dump(exclude=set(RandomSelector.model_fields))
        last |= {f"selector.{key}": value for key, value in dropped.items()}
    assert recipe == load_recipe("sdp_calvin", [f"{k}={json.dumps(v)}" for k, v in last.items()])[0]
    for key, value in last.items():
        found = recipe.model_dump()
        for name in key.split("."):
            found = found[name]
        assert found == value
    assert recipe.router == load_recipe("sdp_calvin")[0].router
    (tmp_path / "resolved.yaml").write_text(to_yaml(recipe))
    assert load_recipe(tmp_path / "resolved.yaml")[0] == recipe

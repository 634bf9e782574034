import json

import gymnasium
import numpy as np
import pytest
import torch

from composer import fit
from composer.envs import base
from composer.policy.model import Policy
from composer.policy.spec import Spec
from composer.recipe.loader import load_recipe
from composer.system.errors import InputError
from composer.training.losses import policy_losses

GOAL = [50, 50, 256, 256, np.pi / 4]


def test_the_adapter_is_gym_pusht_step_for_step():
    ours = gymnasium.make("composer/PushT-v0")
    theirs = gymnasium.make("gym_pusht/PushT-v0", obs_type="pixels_agent_pos")
    ours.reset(seed=3), theirs.reset(seed=3)
    for step, action in enumerate(np.random.default_rng(0).uniform(100, 400, (300, 2)), start=1):
        observation, *ends, info = ours.step(action)
        expected, *their_ends, facts = theirs.step(action)
        assert np.array_equal(observation["images"]["img"], expected["pixels"])
        assert np.array_equal(observation["state"], expected["agent_pos"])
        assert ends == their_ends and ends[2] == (step == 300)
        assert info["success"] == facts["is_success"]
    assert observation.keys() == {"images", "state", "instruction"}
    masks, image = ours.unwrapped.segmentation(), observation["images"]["img"]
    assert np.median(image[masks["block"]], 0).tolist() == pytest.approx([143, 163, 184], abs=3)


@pytest.mark.parametrize(("miss", "succeeds"), [(1, True), (4, False)])
def test_success_is_95_percent_overlap(miss, succeeds):
    env = gymnasium.make("composer/PushT-v0")
    env.reset(seed=0, options={"reset_to_state": GOAL})
    env.unwrapped.inner.unwrapped.block.position = (256 + miss, 256)
    *_, terminated, _, info = env.step(np.array([50.0, 50.0]))
    assert info["success"] == terminated == succeeds
    assert info["measures"]["best_reward"] > 0.85


def test_tuning_starts_are_not_the_exams():
    exam, tune = (gymnasium.make("composer/PushT-v0", split=split) for split in ("exam", "tune"))
    assert (exam.reset(seed=0)[0]["state"] != tune.reset(seed=0)[0]["state"]).any()


def test_the_recipe_trains_and_is_rolled_out(outside_data, small_text, tmp_path):
    settings = ["stages.world.steps=20", "stages.policy.steps=40", "stages.policy.batch_size=16"]
    settings += [*small_text, "data.fraction=0.1", "evaluation.episodes=1", "evaluation.pictures=0"]
    fit.main(["pusht", f"data.root={outside_data / 'pusht'}", *settings, "--out", str(tmp_path)])
    found = json.loads((tmp_path / "results.json").read_text())
    for stage, loss in (("world", "affinity"), ("policy", "action")):
        first, *_, last = found["training"][stage]
        assert last[loss] < first[loss]
    assert found["simulator"] == "composer/PushT-v0" and "gym-pusht" in found["versions"]
    first = json.loads((tmp_path / found["per_episode"][0]["trace"]).read_text().splitlines()[0])
    assert first["skill"].startswith("skill ") and min(first["action"]) > 10


def test_a_missing_simulator_is_named_before_training(outside_data, monkeypatch):
    monkeypatch.setattr(base, "find_spec", lambda _: None)
    with pytest.raises(InputError, match=r"pip install .*\[pusht\]"):
        fit.main(["pusht", f"data.root={outside_data / 'pusht'}", "--check"])


@pytest.mark.parametrize(("name", "millions"), [("diffusion_policy", 262), ("act", 84)])
def test_the_papers_recipes_have_their_size_and_learn(stub_text, name, millions):
    recipe, _ = load_recipe(name, ["data.root=x"])
    spec = Spec(
        cameras={"img": (96, 96)},
        state=2,
        action=2,
        history=recipe.execution.history,
        skills=recipe.skill_names,
        sentence_width=8,
        word_width=8,
    )
    policy = Policy(recipe.model, spec, saved_encoder={})
    assert sum(p.numel() for p in policy.parameters()) / 1e6 == pytest.approx(millions, rel=0.1)
    assert not any(isinstance(module, torch.nn.BatchNorm2d) for module in policy.modules())

    horizon, past = recipe.head.horizon, spec.history - 1
    batch = {
        "images": {"img": torch.randint(256, (1, spec.history, 96, 96, 3), dtype=torch.uint8)},
        "state": torch.randn(1, 2),
        "past_state": torch.randn(1, past, 2),
        "known": torch.ones(1, past, dtype=torch.bool),
        "ages": torch.ones(1, past),
        "scene": (scene := {"images": {}, "state": torch.zeros(1, 2)}),
        "past_scenes": [scene] * past,
        "previous_action": torch.randn(1, 2),
        "actions": torch.randn(1, horizon, 2),
        "valid": torch.ones(1, horizon, dtype=torch.bool),
        "language": stub_text([""]),
    }
    policy_losses(policy, batch, {"action"}, 0.0)[0]["action"].backward()
    for part in (policy.vision.encoder, policy.head):
        assert all(weight.grad.isfinite().all() for weight in part.parameters())
    assert next(policy.vision.encoder.parameters()).grad.any()

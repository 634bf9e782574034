"""The promises of a trained policy, through the public interface."""

import json
import os
import pickle
import shutil
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from scipy.ndimage import binary_dilation, distance_transform_edt

import composer
from composer.policy.observation import Observation
from composer.policy.vision import SlotControls
from composer.policy.weights import save_policy
from composer.runtime.agent import Agent
from composer.system.errors import InputError
from perception.metrics import ious


def act_through(agent, observations, **interventions):
    agent.reset(seed=3)
    return [agent.act(observation, **interventions) for observation in observations]


def expert_clip(env):
    """The expert's first steps towards a block, and the true masks at each."""
    observation, _ = env.reset(seed=5, options={"task": "lift_red_block"})
    observations, masks = [], []
    for _ in range(12):
        observations.append(observation)
        masks.append(env.unwrapped.segmentation())
        observation, *_ = env.step(env.unwrapped.expert_action())
    return observations, masks


@pytest.fixture(scope="module")
def clip(env):
    return expert_clip(env)


@pytest.fixture
def observations(clip):
    return clip[0]


def test_the_policy_learns_to_do_tasks_and_to_look_at_the_right_objects(trained):
    results = json.loads((trained / "results.json").read_text())
    assert results["success"] >= 0.5
    assert results["slots"]["iou"] >= 0.65  # The drawer shares its cabinet's slot, and has 0.35.
    assert results["slots"]["target_chosen"] >= 0.85
    assert results["skills"]["agreement"] >= 0.8
    assert results["skills"]["forced"]["mean"] >= 0.6


def test_a_step_explains_itself(agent, observations):
    steps = act_through(agent, observations)
    assert [step.planned_at for step in steps] == [0] * 4 + [4] * 4 + [8] * 4
    for step in steps:
        assert step.skill == max(step.skill_probs, key=step.skill_probs.get)
        assert sum(step.skill_probs.values()) == pytest.approx(1)
        assert step.slots[0] == step.slot_scores.argmax()
        assert step.masks.shape == (len(step.slot_scores), 192, 192)
        assert len(step.slot_names) == len(step.slot_scores)
        assert set(step.slot_names) <= {"", *agent.policy.spec.names}
        assert step.masks.min() >= 0 and step.masks.max() <= 1
        assert abs(step.action[6]) == 1 and np.abs(step.action).max() <= 1


@pytest.mark.parametrize("change", [{"force_skill": "yaw"}, {"drop_slots": [0]}, {}])
def test_an_intervention_or_a_new_instruction_replans_at_once(agent, observations, change):
    act_through(agent, observations[:2])
    said = {} if change else {"instruction": "press the button"}
    step = agent.act(observations[2] | said, **change)
    assert step.planned_at == 2
    assert step.skill == change.get("force_skill", step.skill)


def test_a_dropped_slot_is_not_chosen(agent, observations):
    (free,) = act_through(agent, observations[:1])
    (hindered,) = act_through(agent, observations[:1], drop_slots=free.slots)
    assert not set(free.slots) & set(hindered.slots)
    assert not np.array_equal(free.action, hindered.action)


@pytest.mark.parametrize("overrides", [[], ["router.foresight=true", "world.neighbours=2"]])
def test_an_unchosen_slot_cannot_reach_the_action(make_policy, stub_text, overrides):
    policy = make_policy("selector.empty=false", *overrides)[0].eval()
    torch.nn.init.normal_(policy.vision.world_model.dynamics.change.weight)
    slots, noise = torch.rand(1, 14, policy.vision.world_model.slot_width), torch.randn(1, 4, 7)
    others = torch.arange(14)[None] >= 2

    def action(slots):
        inputs = Observation({}, torch.zeros(1, 15), torch.ones(1, 7), slots, slots / 100)
        return policy.head.sample(
            policy(inputs, stub_text(["go"]), SlotControls(dropped=others)).condition, noise
        )

    assert torch.equal(action(slots), action(torch.where(others[..., None], 1e3 * slots, slots)))
    assert not torch.equal(action(slots), action(torch.where(others[..., None], slots, 2 * slots)))


def test_later_frames_do_not_change_earlier_slots(agent, observations):
    true, altered = (
        act_through(agent, observations),
        act_through(agent, observations[:5] + observations[:7]),
    )
    assert np.array_equal(true[4].masks, altered[4].masks)
    assert not np.array_equal(true[8].masks, altered[8].masks)


def test_covering_an_object_spoils_its_forecast(agent, clip):
    observations, masks = clip
    robot, later = (masks[time]["gripper"] | masks[time]["arm"] for time in (4, 7))
    slot = ious(act_through(agent, observations[:5])[4].masks, robot[None]).argmax()
    actions = np.diff([o["state"][:6] for o in observations[4:8]], axis=0) / (
        [0.02] * 3 + [0.05] * 3
    )

    def error(now):
        act_through(agent, [*observations[:4], now])
        where = agent.memory.forecast(np.column_stack([actions, np.ones(3)]))[-1, slot]
        return np.linalg.norm(where[::-1] - np.argwhere(later).mean(0))

    hidden = binary_dilation(robot, iterations=2)
    _, nearest_outside = distance_transform_edt(hidden, return_indices=True)
    covered = observations[4]["images"]["static"][tuple(nearest_outside)]
    assert error(observations[4] | {"images": {"static": covered}}) > error(observations[4])


@pytest.mark.parametrize("change", ["texture", "lighting"])
def test_slots_are_still_objects_on_another_table_or_in_another_light(agent, change):
    with gymnasium.make("composer/Tabletop-v1", split="tune", **{change: True}) as env:
        observation, _ = env.reset(seed=5)
        truth = env.unwrapped.segmentation()
    blocks = np.stack([truth[f"{colour} block"] for colour in ("red", "green", "blue")])
    assert ious(act_through(agent, [observation])[0].masks, blocks).max(-1).min() > 0.6


def test_planning_runs_the_chunk_whose_forecast_ranks_highest(agent, observations, monkeypatch):
    planner, actions = Agent(agent.policy, agent.text, candidates=8), []
    for best in (0, 5):
        monkeypatch.setattr(
            agent.policy.vision.selector_heads["progress"],
            "forward",
            lambda *_, n=best: torch.eye(8)[n],
        )
        actions.append(act_through(planner, observations[:1])[0].action)
    assert not np.array_equal(*actions)


def test_a_head_without_noise_cannot_plan(make_policy, stub_text):
    with pytest.raises(InputError, match="diffusion or flow"):
        Agent(make_policy("head.kind=act")[0], stub_text, candidates=4)


@pytest.mark.parametrize(
    ("fault", "named"),
    [
        ({"images": {}}, "static"),
        ({"images": {"static": np.zeros((192, 192, 3))}}, "static"),
        ({"images": {"static": np.zeros((3, 192, 192), np.uint8)}}, "static"),
        ({"state": np.zeros(7)}, "state"),
        ({"state": np.full(15, np.nan)}, "state"),
        ({"instruction": None}, "instruction"),
    ],
)
def test_a_malformed_observation_names_its_field(agent, observations, fault, named):
    act_through(agent, observations[:1])
    with pytest.raises(ValueError, match=named):
        agent.act(observations[1] | fault)


def test_a_policy_folder_alone_acts_the_same_in_a_fresh_offline_process(
    make_policy, text, plain_env, tmp_path
):
    observations, _ = expert_clip(plain_env)
    untrained, _ = make_policy("data.cameras=[static, wrist]")
    spec = untrained.spec.model_copy(
        update={"sentence_width": text.sentence_width, "word_width": text.word_width}
    )
    policy = type(untrained)(untrained.model, spec)
    policy.state_normalizer.fit(np.array([observation["state"] for observation in observations]))
    policy.router.set_prompts(torch.randn(8, 1, text.sentence_width))
    policy.vision.world_model.extractor.background.prime(
        torch.tensor(np.array([o["images"]["static"] for o in observations])), 0.2, 0.01
    )
    before = [step.action for step in act_through(Agent(policy, text), observations)]

    save_policy(policy, text, tmp_path / "alone")
    (tmp_path / "observations").write_bytes(pickle.dumps(observations))
    program = """
import pickle, sys, numpy, composer
agent = composer.load("alone")
agent.reset(seed=3)
numpy.save("after", [agent.act(o).action for o in pickle.load(open("observations", "rb"))])
assert "lightning" not in sys.modules
"""
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "empty")}
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=offline, check=True)
    assert np.array_equal(np.load(tmp_path / "after.npy"), before)


def test_a_policy_acts_and_is_served_without_the_libraries_of_training(make_policy, text, tmp_path):
    untrained, _ = make_policy("world.kind=distilled", "data.cameras=[static]")
    widths = {"sentence_width": text.sentence_width, "word_width": text.word_width}
    policy = type(untrained)(untrained.model, untrained.spec.model_copy(update=widths))
    save_policy(policy, text, tmp_path / "alone")
    program = """
import sys
for name in "av h5py lightning matplotlib mujoco open_clip pandas pyarrow timm".split():
    sys.modules[name] = None
sys.modules.update(torchmetrics=None, torchvision=None, transformers=None, zarr=None)
import numpy, composer.serve, composer.serving.server
seen = {"static": numpy.zeros((128, 128, 3), "uint8")}
composer.load("alone").act({"images": seen, "state": numpy.zeros(15), "instruction": "lift"})
assert "torch._dynamo" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)


def test_a_missing_weight_is_named(trained, tmp_path):
    shutil.copytree(trained / "policy", tmp_path / "policy")
    weights = load_file(trained / "policy/policy.safetensors")
    del weights["router.roles"]
    save_file(weights, tmp_path / "policy/policy.safetensors")
    with pytest.raises(InputError, match=r"router\.roles"):
        composer.load(tmp_path)

"""How chunks are run, through the public `act`."""

import math

import gymnasium
import numpy as np
import pytest
import torch

from composer.runtime.agent import Agent
from composer.system.errors import InputError


class Scripted(torch.nn.Module):
    """Its n-th chunk is n + k / 10 at step k."""

    def __init__(self, per_step=0.1):
        super().__init__()
        self.per_step, self.conditions = per_step, []

    def sample(self, condition, noise):
        self.conditions.append(condition)
        steps = self.per_step * torch.arange(noise.shape[1]) + len(self.conditions) - 1
        return steps[None, :, None].expand_as(noise)


@pytest.fixture
def make_agent(make_policy, stub_text):
    def make(*overrides, head=None):
        policy, _ = make_policy(*overrides)
        policy.spec = policy.spec.model_copy(update={"action_limit": None})
        policy.head = head or policy.head
        return Agent(policy, stub_text)

    return make


@pytest.fixture(scope="module")
def frames(plain_env):
    seen = [plain_env.reset(seed=1)[0]]
    return seen + [plain_env.step(np.array([1, 1, 0, 0, 0, 0, 1.0]))[0] for _ in range(5)]


def run(agent, frames):
    agent.reset(seed=0)
    return [agent.act(frame) for frame in frames]


@pytest.mark.parametrize("history", [1, 2])
@pytest.mark.parametrize(
    ("execute", "expected"), [(4, [0, 0.1, 0.2, 0.3, 1, 1.1]), (2, [0, 0.1, 1, 1.1, 2, 2.1])]
)
def test_a_chunk_is_run_from_its_first_action(make_agent, frames, history, execute, expected):
    settings = [f"execution.history={history}", f"execution.execute={execute}"]
    steps = run(make_agent(*settings, head=Scripted()), frames)
    assert [step.action[0] for step in steps] == pytest.approx(expected)
    assert not any(step.averaged_with for step in steps)


def test_ensembling_gives_the_oldest_prediction_the_most_weight(make_agent, frames):
    agent = make_agent("head.kind=act", f"execution.ensemble={math.log(2)}", head=Scripted(0))
    step = run(agent, frames[:3])[-1]
    assert step.action[0] == pytest.approx(0.5714, abs=1e-4)
    assert (step.planned_at, step.averaged_with) == (2, (0, 1))
    assert step.action[6] == -1  # The oldest chunk outvotes the two that open the gripper.


def test_ensembling_lines_chunks_up_and_lets_spent_ones_go(make_agent, frames):
    step = run(make_agent("head.kind=act", "execution.ensemble=0", head=Scripted()), frames)[-1]
    assert step.action[0] == pytest.approx(np.mean([2.3, 3.2, 4.1, 5]))
    assert step.averaged_with == (2, 3, 4)


def test_a_new_instruction_is_not_averaged_with_the_old(make_agent, frames):
    agent = make_agent("head.kind=act", "execution.ensemble=0", head=Scripted())
    step = run(agent, [*frames[:3], frames[3] | {"instruction": "stop"}])[-1]
    assert (step.action[0], step.averaged_with) == (3, ())


@pytest.mark.parametrize("head", [["head.kind=flow"], [], ["head.kind=act", "head.spread=1"]])
def test_ensembling_a_head_that_samples_is_refused(make_agent, head):
    with pytest.raises(InputError, match=r"execution\.ensemble: .* whose average"):
        make_agent(*head, "execution.ensemble=0.01")


def test_relative_actions_come_back_in_the_datas_own_units(make_agent, frames):
    agent = make_agent("actions.relative_to=[1, 0, null, null, null, null, null]", head=Scripted())
    x, y = frames[0]["state"][:2]
    assert run(agent, frames[:3])[-1].action[:3] == pytest.approx([y + 0.2, x + 0.2, 0.2])


@pytest.mark.parametrize("selector", ["all", "global"])
@pytest.mark.parametrize(("field", "history"), [("images", 3), ("state", 3), ("state", 1)])
def test_a_decision_hears_of_just_its_history(make_agent, frames, selector, field, history):
    settings = [f"selector.kind={selector}", f"execution.history={history}"]
    agent = make_agent(*settings, "world.motion_cue=false")
    if agent.slot_count:
        background = torch.tensor(np.array([frame["images"]["static"] for frame in frames]))
        agent.policy.vision.world_model.extractor.background.prime(background, 0.2, 0.01)

    def action(changed=None):
        seen = [f | {field: frames[0][field]} if t == changed else f for t, f in enumerate(frames)]
        return run(agent, seen)[4].action

    heard = [time for time in (1, 2, 3) if not np.array_equal(action(time), action())]
    assert heard == [2, 3] * (history == 3)


def test_a_camera_that_reuses_its_buffer_leaves_the_history_whole(make_agent, frames):
    agent = make_agent("selector.kind=global", "execution.history=2", "execution.execute=1")
    expected = run(agent, frames[:2])[-1].action

    def reused():
        image, state = frames[0]["images"]["static"].copy(), frames[0]["state"].copy()
        for frame in frames[:2]:
            image[:], state[:] = frame["images"]["static"], frame["state"]
            yield frame | {"images": {"static": image}, "state": state}

    assert np.array_equal(run(agent, reused())[-1].action, expected)


def test_the_target_jumps_and_the_expert_turns_at_once():
    with gymnasium.make("composer/Tabletop-v0", split="tune", move_target=True) as env:

        def reaction(seed, lag):
            env.reset(seed=seed)
            actions, over = [], False
            while not over:
                actions.append(env.unwrapped.expert_action())
                _, _, success, timeout, info = env.step(actions[max(0, len(actions) - 1 - lag)])
                over = success or timeout
            assert success or lag
            return info["measures"]["reaction_steps"]

        assert [reaction(seed, lag=0) for seed in range(4)] == [0] * 4
        assert np.mean([reaction(seed, lag=3) for seed in range(2)]) >= 2


@pytest.mark.parametrize(("history", "renders"), [(1, 5), (3, 8)])
def test_only_the_cameras_that_it_asks_for_matter(make_agent, frames, history, renders):
    settings = ["data.cameras=[static, wrist]", "execution.glance=true"]
    agent = make_agent(f"execution.history={history}", *settings)
    background = torch.tensor(np.array([frame["images"]["static"] for frame in frames]))
    agent.policy.vision.world_model.extractor.background.prime(background, 0.2, 0.01)
    expected, asked = run(agent, frames), []

    def sparse():
        for frame in frames:
            asked.extend(needed := agent.needed_cameras)
            images = {name: image * (name in needed) for name, image in frame["images"].items()}
            yield frame | {"images": images}

    actions = [step.action for step in run(agent, sparse())]
    assert np.array_equal(actions, [step.action for step in expected]) and len(asked) == renders

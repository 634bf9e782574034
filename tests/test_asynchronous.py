"""Chunks that are computed while the one before runs, and how they are joined."""

from itertools import pairwise
from threading import Event, Timer

import numpy as np
import pytest
import torch

from composer.runtime.agent import Agent
from composer.system.errors import InputError
from composer.trace.page import write_page
from composer.trace.trace import Intervention, Trace
from skills.heads.joining import Join

DELAYED = ["head.horizon=6", "execution.execute=3", "execution.delay=2"]


class Gated(torch.nn.Module):
    """Its n-th chunk is n + k / 10 at step k. After the first, each waits to be let through."""

    def __init__(self):
        super().__init__()
        self.count, self.gate = 0, Event()

    def sample(self, condition, noise):
        assert not self.count or self.gate.wait(20)
        self.count += 1
        return (self.count - 1 + torch.arange(6) / 10)[None, :, None].expand_as(noise)


@pytest.fixture
def gated(make_policy, stub_text):
    policy, _ = make_policy(*DELAYED)
    policy.spec, policy.head = policy.spec.model_copy(update={"action_limit": None}), Gated()
    return Agent(policy, stub_text)


def test_the_old_chunk_runs_on_while_the_next_is_computed(gated, plain_env):
    frame, _ = plain_env.reset(seed=0)
    steps = [gated.act(frame) for _ in range(5)]
    assert gated.policy.head.count == 1
    Timer(0.2, gated.policy.head.gate.set).start()
    steps += [gated.act(frame) for _ in range(4)]
    assert [s.action[0] for s in steps] == pytest.approx(
        [0, 0.1, 0.2, 0.3, 0.4, 1.2, 1.3, 1.4, 2.2]
    )
    assert [step.planned_at for step in steps] == [0] * 5 + [3] * 3 + [6]
    assert steps[5].stalled > 0 and not any(step.stalled for step in steps[:5])


def test_a_new_instruction_does_not_wait_its_turn(gated, plain_env):
    frame, _ = plain_env.reset(seed=0)
    gated.policy.head.gate.set()
    for _ in range(4):
        gated.act(frame)
    step = gated.act(frame | {"instruction": "stop"})
    assert step.planned_at == 4 and step.action[0] == 2


def test_a_delayed_episode_repeats_and_its_trace_shows_what_was_looked_at(
    make_policy, stub_text, plain_env, tmp_path
):
    agent, traces = Agent(make_policy(*DELAYED)[0], stub_text), []
    for _ in range(2):
        observation, _ = plain_env.reset(seed=2)
        agent.reset(0)
        traces.append(Trace(agent, {}))
        for _ in range(9):
            observation, *_ = plain_env.step(traces[-1].act(observation, Intervention()).action)
    first, second = traces
    assert first.lines() == second.lines() and first.takeovers == {0: 0, 3: 5, 6: 8}
    first.save(tmp_path / "trace")
    write_page({"": first}, tmp_path / "trace.html")
    saved = np.load(tmp_path / "trace.npz")
    assert np.array_equal(saved["images"][1], first.scene(3))
    assert np.abs(saved["masks"][1] / 255 - first.steps[5].masks).max() < 0.01


@pytest.mark.parametrize(
    "settings", ["kind=diffusion", "kind=flow", "kind=diffusion schedule=edm steps=8"]
)
def test_a_joined_chunk_keeps_to_the_way_that_is_being_taken(make_head, condition, teach, settings):
    head, given = make_head(f"{settings} horizon=4 trunk=mlp"), condition(1).repeated(64)
    ways = torch.tensor([-0.5, 0.5]).repeat(32)[:, None, None].expand(-1, 4, 2)
    teach(head, given, ways, 800 if "edm" in settings else 300)
    with torch.no_grad():
        noise = torch.randn(64, 4, 2)
        free = head.sample(given, noise)
        joined = head.sample(given, noise, Join(ways[1:2, :3], committed=2))
    assert 0.25 < (free[:, -1, 0] > 0).float().mean() < 0.75
    assert (joined[:, -1, 0] > 0.25).float().mean() > 0.9


def test_a_chunk_too_short_for_its_delay_is_refused(make_policy):
    with pytest.raises(InputError, match=r"execution\.delay"):
        make_policy("execution.delay=3")


def test_a_held_action_lasts_its_steps_and_needs_no_images_meanwhile(
    make_policy, stub_text, plain_env
):
    policy, _ = make_policy("execution.execute=2", "execution.glance=false")
    policy.spec = policy.spec.model_copy(update={"action_repeat": 3})
    agent, frame, steps, needs = Agent(policy, stub_text), plain_env.reset(seed=0)[0], [], []
    for _ in range(7):
        needs.append(bool(agent.needed_cameras))
        steps.append(agent.act(frame))
    assert needs == [True] + [False] * 5 + [True]
    assert [step.planned_at for step in steps] == [0] * 6 + [6]
    changes = [not np.array_equal(a.action, b.action) for a, b in pairwise(steps)]
    assert changes == [False, False, True] * 2

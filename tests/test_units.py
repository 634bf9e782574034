"""No result depends on units, on where an angle wraps, or on a demonstrator's pauses."""

from pathlib import Path

import arm
import numpy as np
import pytest

import composer
from composer import fit
from composer.data.angles import wrap, wrap_periods
from composer.data.cache import FrameCache
from composer.data.pauses import paused_rows
from composer.data.sampler import Sampler
from composer.policy.normalizer import Normalizer

LEARNS = ["stages.policy.steps=150", "stages.policy.optimizer.lr=1e-2"]


def fitted(name, paths, *overrides, **writing):
    arm.write(f"{name}.hdf5", paths, **writing)
    Path("arm.yaml").write_text(arm.RECIPE)
    fit.main(["arm.yaml", f"data.root={name}.hdf5", *overrides, "--out", name])
    return composer.load(name)


def follow(policy, start, steps, observe=arm.seen):
    path = [np.float32(start)]
    for _ in range(steps):
        path.append(policy.act(observe(path[-1])).action)
    return np.array(path)


def blind(joints):
    return arm.seen(joints) | {"images": {}}


def test_a_policy_learns_the_same_in_any_unit_and_needs_no_camera(workshop):
    paths = {}
    for unit in (1, 2.0**-16):  # A power of two leaves the rounding as it is.
        sweeps = [unit * arm.sweep(episode) for episode in range(4)]
        policy = fitted(f"in{unit:.0e}", sweeps, *LEARNS, draw=None)
        paths[unit] = follow(policy, [unit, unit], 20, blind) / unit
    assert paths[1][-1] == pytest.approx([41, 21], abs=6)
    assert paths[2.0**-16] == pytest.approx(paths[1], rel=1e-4)


@pytest.mark.parametrize("relative", [[], ["actions.relative_to=[0, 1]"]])
@pytest.mark.parametrize("start", [-180, 0])
def test_a_joint_turns_on_through_its_wrap(workshop, start, relative):
    def recorded(path):
        return np.column_stack([(path[:, 0] - 30) % 360 + start, path[:, 1]])

    policy = fitted(
        "run", [recorded(arm.sweep(n)) for n in range(4)], *LEARNS, *relative, draw=None
    )
    angles = follow(policy, recorded(arm.sweep(1))[0], 24, blind)[:, 0]
    assert start <= angles.min() and angles.max() <= start + 360
    steps = wrap(np.diff(angles), 360)
    assert np.abs(steps).max() < 2.2 and steps.sum() == pytest.approx(48, abs=8)


def test_only_angles_that_wrap_are_taken_for_such():
    rng, turn = np.random.default_rng(0), np.linspace(0, 1, 200)
    columns = [
        wrap(np.pi + rng.normal(0, 1e-4, 200), 2 * np.pi),
        (300 + 100 * turn) % 360,
        360 * turn - 180,
        rng.uniform(-np.pi, np.pi, 200),
        np.where(turn > 0.5, 3.0, -3.0),
    ]
    assert wrap_periods([np.column_stack(columns)]) == {0: 2 * np.pi, 1: 360}


def pausing(episode):
    """It waits at the start and halfway, and rests at the end."""
    frames = np.repeat(range(31), [20 + episode, *[1] * 14, 15, *[1] * 14, 10])
    return arm.sweep(0)[frames]


def test_pauses_do_not_stall_a_policy(workshop):
    policy = fitted("run", map(pausing, range(4)), *LEARNS, "actions.relative_to=[0, 1]")
    assert follow(policy, [0, 0], 45)[-1] == pytest.approx([60, 30], abs=5)


def test_a_pause_stays_if_it_ends_the_episode_or_waits_for_the_scene(workshop):
    jitter = np.random.default_rng(0).normal(0, 0.01, pausing(0).shape)
    frame = iter(range(1000))

    def with_arrival(joints):
        image = arm.picture(joints.round())
        image[30:, 40:] = 0 if next(frame) >= 8 else 200
        return image

    arm.write("arm.hdf5", [pausing(0) + jitter], draw=with_arrival)
    paused = paused_rows(FrameCache(composer.open_dataset("arm.hdf5"), ["top"]), {}, least=3)
    assert paused.tolist() == [*range(8, 18), *range(34, 47)]


@pytest.mark.parametrize("seed", range(5))
def test_windows_jump_over_the_rows_that_are_left_out(seed):
    rng, first = np.random.default_rng(seed), np.array([0, 30, 100])
    rows = (first[:, None] + np.arange(20)).ravel()
    skipped = np.sort(rng.choice(rows, 25, replace=False))
    kept = np.setdiff1d(rows, skipped)
    sampler = Sampler(first, np.full(3, 20), [seed]).without(skipped)
    windows = sampler.draw(0, 2000, 4)
    past, known = sampler.past(windows, 2)
    assert np.array_equal(np.unique(windows.rows[:, 0]), kept)
    order = kept.searchsorted(windows.rows[:, :1])
    assert (kept[(order + np.arange(4))[windows.valid]] == windows.rows[windows.valid]).all()
    assert (kept[(order - [1, 2])[known]] == past[known]).all()
    everything = np.column_stack([windows.rows, past, windows.before])
    assert (first.searchsorted(everything, "right") - 1 == windows.episode[:, None]).all()


def test_listed_skills_of_a_position_controlled_arm_mean_its_motion(workshop):
    skills = (
        "router.skills=[{name: out, columns: [0], sign: 1}, {name: back, columns: [0], sign: -1}]"
    )
    there_and_back = [arm.sweep(n)[:: -1 if n % 2 else 1] for n in range(4)]
    policy = fitted("run", there_and_back, *LEARNS, skills, "stages.policy.losses.skill=1")
    for skill, said, sign in (("out", arm.SAID[0], 1), ("back", arm.SAID[1], -1)):
        policy.reset()
        step = policy.act(arm.seen([30, 15], said))
        assert step.skill == skill and sign * (step.action[0] - 30) > 1


def test_each_step_of_a_chunk_has_its_own_scale_in_any_unit():
    """The first target is the present position, so its offset is always 0."""
    offsets = np.linspace(-1, 1, 11)[:, None, None] * np.arange(4)[:, None]
    for unit in (1e-3, 1e3):
        normalizer = Normalizer((4, 1))
        normalizer.fit(unit * offsets, "minmax")
        assert normalizer.half_range[:, 0].tolist() == pytest.approx(unit * np.array([1, 1, 2, 3]))

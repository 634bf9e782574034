import json

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from torch.nn.utils import parameters_to_vector

import composer
from composer import ablate, evaluate, fit, record
from composer.envs.conventions import SEEDS_APART
from composer.evaluation.episodes import episode_seed
from composer.recipe.evaluation import Evaluation
from composer.system.errors import InputError


def finish(env, xs, seed=0):
    env.reset(seed=seed)
    ends = [env.step([x]) for x in xs]
    assert [end[2] for end in ends] == [False] * 39 + [True]
    return ends[-1][-1]


@pytest.mark.parametrize(
    ("xs", "succeeds"),
    [
        ([0] * 40, False),
        ([-0.28] * 39 + [0.14], True),
        ([-0.26] * 39 + [0], False),
        ([0.5] * 39 + [0.16], False),
        ([-0.5] * 20 + [0.5] * 19 + [0], False),
    ],
    ids=["straight", "wide enough", "too near", "ends aside", "jumps across"],
)
def test_success_is_to_keep_clear_and_come_back(xs, succeeds):
    assert finish(gymnasium.make("composer/Obstacle-v0", offset=0), xs)["success"] == succeeds


def test_the_test_split_is_25_offsets_from_3_starts():
    env = gymnasium.make("composer/Obstacle-v0")
    check_env(env.unwrapped, skip_render_check=True)
    starts = [env.reset(seed=seed) for seed in range(75)]
    pairs = {(seen["state"][0], info["measures"]["offset"]) for seen, info in starts}
    assert len(pairs) == 75 and {x for x, _ in pairs} == {-0.02, 0, 0.02}


def test_another_evaluation_seed_gives_other_starts():
    env = gymnasium.make("composer/Obstacle-v0")
    seeds = [episode_seed(Evaluation(seed=seed), n) for seed in range(3) for n in range(75)]
    starts = [env.reset(seed=seed) for seed in seeds]
    assert len({(seen["state"][0], info["measures"]["offset"]) for seen, info in starts}) == 225
    assert seeds[75] == SEEDS_APART


def test_demonstrations_go_both_ways_and_each_action_is_the_next_x(tmp_path):
    record.main(["obstacle", "--episodes", "40", "--out", str(tmp_path / "data")])
    data = composer.open_dataset(tmp_path / "data")
    assert (data.fps, data.state_names, data.action_names) == (None, ("x", "height"), ("next_x",))
    assert data.simulator == "composer/Obstacle-v0"
    assert 10 < sum(episode[20]["state"][0] < 0 for episode in data) < 30
    assert [f["action"][0] for f in data[0][:-1]] == [f["state"][0] for f in data[0][1:]]


@pytest.fixture(scope="module")
def compared(tmp_path_factory, small_text):
    out = tmp_path_factory.mktemp("heads")
    settings = [
        "stages.policy={steps: 800, batch_size: 96}",
        "evaluation.episodes=30",
        "evaluation.pictures=0",
    ]
    settings += ["evaluation.offset=0", "execution.history=2", "--test", "execution.execute=4"]
    ablate.main(
        ["obstacle", *small_text, *settings, "--out", str(out), "--heads", "flow", "regression"]
    )
    return out


def results(folder):
    return json.loads((folder / "results.json").read_text())


def test_flow_passes_on_both_sides_and_regression_hits_the_obstacle(compared):
    flow, regression = (results(compared / f"head.kind={k}/seed0") for k in ("flow", "regression"))
    assert flow["success"] >= 0.5 and 0.15 < flow["measures"]["went_left"] < 0.85
    assert regression["success"] < 0.2


def test_heads_are_compared_in_one_table_and_one_plot(compared):
    header, _, *rows = (compared / "table.md").read_text().split("\n\n")[0].splitlines()
    assert all(name in header for name in ("Success", "Latency", "Parameters", "Jitter"))
    assert len(rows) == 4 and "execution.execute=4" in rows[1]
    assert (compared / "paths.png").exists()
    assert 'src="./paths.png"' in (compared / "head.kind=flow/seed0/report.html").read_text()


def test_execution_changes_without_training(compared, tmp_path):
    run, changes = compared / "head.kind=flow/seed0", ["execution.execute=1", "head.steps=2"]
    evaluate.main([str(run / "policy"), *changes, "--episodes", "1", "--out", str(tmp_path)])
    lines = (tmp_path / "traces/episode_0000.jsonl").read_text().splitlines()
    assert [json.loads(line)["planned_at"] for line in lines] == list(range(40))
    assert results(tmp_path)["head"]["steps"] == 2

    env, paths = gymnasium.make("composer/Obstacle-v0"), []
    for history in (1, 2):
        agent = composer.load(run, overrides=[f"execution.history={history}"])
        observation, _ = env.reset(seed=0)
        for _ in range(16):
            observation, *_ = env.step(agent.act(observation).action)
        paths.append(np.array(env.unwrapped.path))
    assert (paths[0][:9] == paths[1][:9]).all() and (paths[0][9:] != paths[1][9:]).any()


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("execution.history=3", "trained on up to 2"),
        ("execution.execute=9", "from a chunk of 8"),
        ("execution.ensemble=0.01", "whose average"),
        ("head.horizon=4", "can change after training"),
        ("head.sampler=ddpm", "unknown key 'head.sampler'"),
        ("evaluation.distractors=1", "no such option"),
    ],
)
def test_what_a_trained_policy_cannot_do_is_refused(compared, change, expected):
    with pytest.raises(InputError, match=f"override '{change}': .*{expected}"):
        evaluate.main([str(compared / "head.kind=flow/seed0"), change])


def test_the_checkpoint_with_the_best_rollouts_becomes_the_policy(
    tmp_path, monkeypatch, small_text
):
    from composer.training import best_checkpoint as choice

    roll_out, seen = choice.roll_out, []

    def second_is_best(agent, env, seed, **options):
        trace = roll_out(agent, env, seed, **options)
        seen.append((seed, parameters_to_vector(agent.policy.head.parameters())))
        trace.about["success"] = len(seen) == 2
        return trace

    monkeypatch.setattr(choice, "roll_out", second_is_best)
    settings = ["stages.policy.steps=7", "stages.policy.ema=0.5", "evaluation.episodes=1"]
    settings += ["checkpoint={every_steps: 2, best_of: 3, episodes: 1}", "evaluation.pictures=0"]
    fit.main(["obstacle", *small_text, *settings, "--out", str(tmp_path)])
    found = results(tmp_path)
    assert [entry["step"] for entry in found["checkpoint"]["tried"]] == [4, 6, 7]
    assert found["checkpoint"]["step"] == 6

    saved = parameters_to_vector(composer.load(tmp_path).policy.head.parameters())
    assert [saved.equal(tried) for _, tried in seen] == [False, True, False]
    assert seen[0][0] > 2**32 * 1_000_000

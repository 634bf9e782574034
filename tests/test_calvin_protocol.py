"""The parts of CALVIN's protocol that need no simulator."""

import json
from unittest.mock import MagicMock

import gymnasium
import numpy as np
import pytest

import composer
from composer import record
from composer.envs.calvin.adapter import CalvinModel
from composer.envs.calvin.chains import CHAINS, fnv1, official_chain, start_scene
from composer.envs.calvin.definition import Calvin
from composer.envs.calvin.rules import TASKS
from composer.envs.calvin.sentences import own_wordings, sentences_for
from composer.evaluation.episodes import episode_seed
from composer.evaluation.statistics import summarise
from composer.recipe.evaluation import Evaluation
from composer.runtime.agent import Agent
from composer.system.errors import InputError


def test_the_chains_are_the_published_ones(outside_data):
    published = json.loads((outside_data / "calvin/chains/eval_sequences.json").read_text())
    ours = [official_chain(number) for number in range(CHAINS)]
    assert [[c.start._asdict(), [task.name for task in c.tasks]] for c in ours] == published


def test_the_hash_is_pyhashs():
    state = "dict_values([1, 1, 'left', 'open', 'slider_left', 'table', 'slider_right', 0])"
    assert [fnv1(text) for text in (state, "0", "123")] == [2138410836, 805325712, 3745331632]


def test_the_first_chain_starts_where_it_should():
    scene = start_scene(official_chain(0).start)
    assert scene[:6].tolist() == [0.28, 0.22, 0, 0.088, 1, 1]
    assert scene[[11, 17, 23]] == pytest.approx([1.88594, 1.48814, 1.46840], abs=1e-5)
    assert scene[[6, 12, 18]] == pytest.approx([-0.241, 0.23, 0.070], abs=1e-3)


def test_only_seed_0_plays_the_official_chains(monkeypatch):
    monkeypatch.setattr("composer.envs.calvin.env.Simulator", MagicMock())
    monkeypatch.setattr("composer.envs.calvin.env.random_start", MagicMock())
    env = gymnasium.make("composer/Calvin-v0", disable_env_checker=True).unwrapped
    chains = []
    for seed in (0, 1):
        for episode in range(3):
            env.reset(seed=episode_seed(Evaluation(seed=seed), episode))
            chains.append(env.chain)
    assert chains[:3] == [official_chain(n) for n in range(3)] and len(set(chains)) == 6


def test_chains_are_scored_as_the_protocol_says():
    chains = [
        {"task": "a b c d e", "success": n == 5, "measures": {"length": n}} for n in (5, 0, 2, 1)
    ]
    scored = summarise(chains, Calvin())
    assert scored["rates"] == [0.75, 0.5, 0.25, 0.25, 0.25] and scored["average_length"] == 2
    attempts = {name: (t["episodes"], t["success"]) for name, t in scored["per_task"].items()}
    assert attempts == {"a": (4, 0.75), "b": (3, 2 / 3), "c": (2, 0.5), "d": (1, 1), "e": (1, 1)}


def test_each_of_our_wordings_belongs_to_one_task_and_one_split():
    splits = ("train", "tune", "exam")
    said = [text for task in TASKS for split in splits for text in own_wordings(task, split)]
    assert len(TASKS) == 34 and len(set(said)) == len(said)
    assert "not CALVIN's" in sentences_for("exam", data_root="nowhere").source


@pytest.mark.parametrize("root", ["calvin/sample", "calvin/sample/training"])
def test_a_datasets_sentences_are_kept_for_the_exam(outside_data, root):
    official = sentences_for("exam", data_root=str(outside_data / root))
    assert official.source.endswith("embeddings.npy")
    ours = {text for t in TASKS for s in ("train", "tune", "exam") for text in own_wordings(t, s)}
    assert not ours & {text.lower() for text in official.by_task.values()}
    assert set(sentences_for("tune", data_root=str(outside_data / root)).by_task.values()) < ours


def test_sentences_come_from_a_named_file_that_has_them_all(tmp_path):
    lines = [f'{task.name}: ["do nº {n}"]' for n, task in enumerate(TASKS)]
    (path := tmp_path / "mine.yaml").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    assert sentences_for("exam", str(path)).by_task["push_into_drawer"] == "do nº 33"
    path.write_text("\n".join(lines[:-1]), encoding="utf-8")
    with pytest.raises(InputError, match="no sentence for push_into_drawer"):
        sentences_for("exam", str(path))


def test_a_missing_simulator_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("composer.envs.base.find_spec", lambda _: None)
    with pytest.raises(InputError, match="git clone of mees/calvin_env"):
        record.main(["calvin", "--episodes", "1", "--out", str(tmp_path / "data")])
    assert not list(tmp_path.iterdir())


def test_the_adapter_drops_its_chunk_and_hands_out_copies(
    make_policy, stub_text, plain_env, monkeypatch
):
    agent = Agent(make_policy("data.cameras=[static, wrist]")[0], stub_text)
    monkeypatch.setattr(composer, "load", lambda *_: agent)
    model, (seen, _) = CalvinModel("run"), plain_env.reset(seed=0)
    images = {"rgb_static": seen["images"]["static"], "rgb_gripper": seen["images"]["wrist"]}
    obs = {"rgb_obs": images, "robot_obs": seen["state"]}

    def task(scale):
        model.reset()
        for _ in range(6):
            yield (action := model.step(obs, "go")).copy()
            action *= scale

    first = np.array(list(task(1)))
    assert np.array_equal(list(task(0.02)), first) and set(first[:, 6]) <= {-1, 1}

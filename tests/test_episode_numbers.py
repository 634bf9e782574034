"""An episode has the dataset's own number everywhere."""

import json

import pytest
from lerobot_files import edit_rows, write_v2

from composer import check, explain, fit
from composer.data.cache import FrameCache
from composer.envs.catalogue import open_split
from composer.recipe.data import Data
from composer.recipe.loader import load_recipe
from composer.system.errors import InputError

NUMBERS = (0, 3, 4, 15)


@pytest.fixture
def root(tmp_path):
    """The other episodes were deleted."""
    return write_v2(tmp_path / "data", [6] * 4, NUMBERS)


def test_a_fault_is_named_and_excluded_by_the_datasets_own_number(root, capsys):
    (rows,) = root.glob("data/*/episode_000015.parquet")
    edit_rows(rows, lambda rows: [row | {"action": [float("nan")]} for row in rows])
    with pytest.raises(InputError):
        check.main([str(root), "--json"])
    assert json.loads(capsys.readouterr().out)["faulty_episodes"] == [15]
    with pytest.raises(InputError, match="episode 15, frames 0 to 5"):
        FrameCache(open_split(str(root), Data()), ["top"])
    check.main([str(root), "--episodes", "not 15"])
    assert "Nothing keeps it from training" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("text", "expected"),
    [("[15,3]", [3, 15]), ("[1-9]", [3, 4]), ("[not 3]", [0, 4, 15]), ("[3-20, not 4]", [3, 15])],
)
def test_episodes_are_chosen_by_number_and_indexed_by_position(root, text, expected):
    settings = load_recipe("lerobot", [f"data.root={root}", f"data.episodes={text}"])[0].data
    data = open_split(str(root), settings)
    assert [data[n][0]["state"][0] // 1000 for n in range(len(data))] == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [("[1]", "'1' names no episode"), ("[not 0-15]", "leaves no episode"), ("[-1]", "a range")],
)
def test_a_choice_that_names_no_episode_is_refused(root, text, expected):
    with pytest.raises(InputError, match=expected):
        fit.main(["lerobot", f"data.root={root}", f"data.episodes={text}", "--check"])


def test_the_numbers_do_not_change_the_key_of_a_checkpoint(root):
    data = open_split(str(root), Data())
    key = FrameCache(data, ["top"]).key
    data.spans = [
        type(span)(span.ids, span.instruction, position=n, number=n)
        for n, span in enumerate(data.spans)
    ]
    assert FrameCache(data, ["top"]).key == key


def test_results_traces_and_explain_use_the_datasets_own_numbers(workshop):
    root = write_v2(workshop / "data", [6] * 4, NUMBERS)
    settings = [f"data.root={root}", "data.episodes=[not 0]", "evaluation.episodes=3"]
    fit.main(["tiny.yaml", *settings, "evaluation.pictures=0", "--out", "run"])
    traced = json.loads((workshop / "run/results.json").read_text())["recorded_episodes"]
    assert [(e["episode"], e["trace"]) for e in traced] == [
        (number, f"traces/episode_{number:04d}.jsonl") for number in (3, 4, 15)
    ]
    for arguments, number in ((["--episode", "15"], 15), ([], 3)):
        explain.main(["run", *arguments])
        first = (workshop / f"run/explain-{number}/trace.jsonl").read_text().splitlines()[0]
        assert json.loads(first)["demonstrated_action"] == [1000 * number + 0.5]
    with pytest.raises(InputError, match="has no episode 1"):
        explain.main(["run", "--episode", "1"])

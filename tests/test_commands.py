import json

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from composer import ablate, evaluate, fit, record
from composer.envs import base
from composer.envs.mapped import Mapped
from composer.evaluation.statistics import summarise
from composer.recipe.loader import load_recipe
from composer.system.errors import InputError


def results(folder):
    return json.loads((folder / "results.json").read_text())


def mean_loss(history, name):
    """Over the first and the last third of a stage."""
    first, _, last = np.array_split([entry[name] for entry in history], 3)
    return first.mean(), last.mean()


def test_a_run_folder_has_everything_and_says_what_it_is(trained):
    found = results(trained)
    assert "built-in" in found["data"] and "no CALVIN score" in found["data"]
    assert found["interval"][0] <= found["success"] <= found["interval"][1]
    assert found["episodes"] == len(found["per_episode"]) == 30
    assert found["seeds"] == {"training": 0, "evaluation": 0} and "mujoco" in found["versions"]
    assert load_recipe(trained / "recipe.yaml")[0].stages["policy"].steps == 1800
    assert list((trained / "curves/policy").glob("events.*"))
    assert (trained / found["per_episode"][0]["picture"]).exists()


def test_a_trace_has_a_line_for_each_step_and_masks_for_each_decision(trained):
    episode = results(trained)["per_episode"][0]
    lines = [json.loads(line) for line in (trained / episode["trace"]).read_text().splitlines()]
    arrays = np.load((trained / episode["trace"]).with_suffix(".npz"))
    assert [line["step"] for line in lines] == list(range(episode["steps"]))
    assert {"skill", "skill_probs", "slots", "slot_scores", "slot_names", "action"} <= lines[
        0
    ].keys()
    assert arrays["planned_at"].tolist() == sorted({line["planned_at"] for line in lines})
    assert arrays["masks"].shape == (len(arrays["planned_at"]), 16, 192, 192)


def test_success_is_counted_by_episode_with_wilsons_interval():
    summary = summarise([{"kind": "ab"[n % 2], "success": n < 3} for n in range(7)], Mapped())
    assert summary["success"] == 3 / 7
    assert summary["interval"] == pytest.approx([0.158, 0.750], abs=1e-3)
    assert summary["per_task"]["a"]["success"] == 2 / 4


@pytest.mark.parametrize("hindrance", ["instruction=press the <b>$button$", "drop_targets=true"])
def test_success_needs_the_instruction_and_the_targets_slots(trained, tmp_path, hindrance):
    evaluate.main(
        [str(trained), f"evaluation.{hindrance}", "--episodes", "10", "--out", str(tmp_path)]
    )
    before = [episode["success"] for episode in results(trained)["per_episode"][:10]]
    assert results(tmp_path)["success"] < np.mean(before) / 2
    assert "<b>$" not in (tmp_path / "report.html").read_text()


def test_nothing_is_overwritten_and_a_changed_recipe_is_not_resumed(trained):
    with pytest.raises(InputError, match="exists already"):
        fit.main(["sdp_calvin", "--out", str(trained)])
    with pytest.raises(InputError, match="exists already"):
        record.main(["tabletop", "--episodes", "1", "--out", str(trained)])
    with pytest.raises(InputError, match=r"stages\.policy\.steps was 1800"):
        fit.main(["sdp_calvin", "--out", str(trained), "--resume"])
    with pytest.raises(InputError, match="only evaluation"):
        evaluate.main([str(trained), "head.kind=flow"])


def test_an_ablation_shares_stages_and_prints_a_table(recording, tiny, tmp_path, capsys):
    command = ["sdp_calvin", f"data.root={recording}", *tiny, "--out", str(tmp_path)]
    command += ["--arm", "selector.kind=topk", "--arm", "selector.kind=all head.width=64"]
    ablate.main([*command, "--test", "evaluation.distractors=0"])
    assert capsys.readouterr().out.count("Stage world is trained already") == 1
    rows = (tmp_path / "table.md").read_text().splitlines()[2:6]
    assert ["distractors=0" in row for row in rows] == [False, True] * 2
    assert all("0.0 (0.0-79.3), 1" in row for row in rows)
    one, other = tmp_path.glob("*/seed0/policy/text.safetensors")
    assert one.samefile(other)

    with pytest.raises(InputError, match="Did you mean 'global'"):
        ablate.main([*command, "--arm", "selector.kind=glbal"])


@pytest.mark.parametrize("kind", ["diffusion", "flow", "act"])
def test_each_head_trains_on_calvin_data(outside_data, tiny, tmp_path, capsys, monkeypatch, kind):
    monkeypatch.setattr(base, "find_spec", lambda _: None)  # As without its simulator.
    settings = [text for text in tiny if not text.startswith("stages.policy.steps")]
    settings += ["stages.policy.steps=110", "stages.policy.optimizer.lr=3e-3", f"head.kind={kind}"]
    settings += ["evaluation.recorded=1"]
    fit.main(
        [
            "sdp_calvin",
            f"data.root={outside_data / 'calvin/sample'}",
            *settings,
            "--out",
            str(tmp_path),
        ]
    )
    found = results(tmp_path)
    early, late = mean_loss(found["training"]["policy"], "action")
    assert late < early
    assert found["success"] is None and "no simulator" in capsys.readouterr().out
    assert "demonstrated_action" in (tmp_path / found["recorded_episodes"][0]["trace"]).read_text()


def test_a_new_head_reuses_a_runs_world_model(unbroken, workshop, capsys):
    command = ["tiny.yaml", "head.kind=flow", "stages.finetune=null", "--reuse", str(unbroken)]
    with pytest.raises(InputError, match=r"stages\.world\.steps was 4 and is now 5"):
        fit.main([*command, "stages.world.steps=5"])
    assert not (workshop / "runs").exists()

    fit.main(command)
    assert "Stage world is trained already" in capsys.readouterr().out
    (saved,) = unbroken.glob("checkpoints/world-*")
    old, new = torch.load(saved)["state_dict"], load_file("runs/tiny/policy/policy.safetensors")
    assert all(old[f"policy.{name}"].equal(new[name]) for name in new if name.startswith("world."))


def test_other_processes_repeat_the_runs_own_episodes_from_the_saved_policy(trained, tmp_path):
    settings = ["evaluation.workers=2", "evaluation.pictures=0", "--episodes", "3"]
    evaluate.main([str(trained), *settings, "--out", str(tmp_path)])
    found = results(tmp_path)
    assert [episode["episode"] for episode in found["per_episode"]] == [0, 1, 2]
    assert found["skills"]["forced"]["starts"] == 1 and found["slots"]["iou"] > 0.5
    for episode in found["per_episode"]:
        assert (tmp_path / episode["trace"]).read_text() == (trained / episode["trace"]).read_text()

"""What a release stored must open whole in every later one. Never write `stored/` again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from miniatures import dots

import composer
from composer import fit

RUNS = sorted(Path(__file__).with_name("stored").iterdir())


@pytest.mark.parametrize("run", RUNS, ids=lambda run: run.name)
def test_a_stored_policy_acts_as_its_stored_trace_says(run):
    lines = map(json.loads, (run / "traces/episode_0000.jsonl").read_text().splitlines())
    arrays, agent = np.load(run / "traces/episode_0000.npz"), composer.load(run)
    masks = dict(zip(arrays["planned_at"], arrays["masks"], strict=True))
    assert arrays["format"] == 1 and arrays["masks"].any()
    zoom = agent.policy.spec.cameras["top"][0] // 32
    for frame, line in zip(dots(0, zoom=zoom), lines, strict=True):
        step = agent.act(frame | {"instruction": line["instruction"]})
        agent.executed(frame["action"])
        assert (step.skill, step.slots) == (line["skill"], line["slots"])
        assert step.action == pytest.approx(line["action"], abs=1e-3)
        assert np.abs(255 * step.masks - masks[step.planned_at]).max() <= 1


@pytest.mark.parametrize("run", RUNS, ids=lambda run: run.name)
def test_a_stored_checkpoint_is_trained_on(run, workshop):
    shutil.copytree(run, "run")
    (saved,) = Path("run/checkpoints").iterdir()
    before = torch.load(saved)["history"]
    fit.main(["run/recipe.yaml", "--out", "run", "--resume"])
    after = json.loads(Path("run/results.json").read_bytes())["training"]["policy"]
    assert len(before) == 4 and after[:4] == before and after[-1]["step"] == 8
    assert list(Path("run/checkpoints").iterdir()) == [saved]

"""Training and tracing from a script or a notebook."""

import json
import signal
import sys
from importlib.machinery import ModuleSpec
from multiprocessing.spawn import get_preparation_data
from pathlib import Path
from types import ModuleType
from unittest.mock import MagicMock

import pytest
import torch
from test_explain import AWKWARD

import composer
from composer.system.errors import InputError

SHORT = ["stages.finetune=null", "stages.world.steps=1", "stages.policy.steps=2"]


@pytest.fixture
def wandb(monkeypatch):
    """A mock of the package. Lightning's logger is the real one."""
    package, run = MagicMock(run=None, Error=RuntimeError), MagicMock(summary={})
    package.__spec__ = ModuleSpec("wandb", None, origin="wandb/__init__.py")
    package.init.side_effect = lambda **_: setattr(package, "run", run) or run
    for name in ("wandb", "wandb.sdk", "wandb.sdk.lib", "wandb.wandb_run"):
        monkeypatch.setitem(sys.modules, name, package)
    monkeypatch.setattr("lightning.pytorch.loggers.wandb._WANDB_AVAILABLE", True)
    return package


def test_train_gives_the_commands_run_and_sends_nothing(workshop, unbroken, wandb):
    torch.use_deterministic_algorithms(False)
    folder, results = run = composer.train("tiny.yaml")
    assert run.folder == Path("runs/tiny") and not wandb.mock_calls
    assert results == json.loads((folder / "results.json").read_bytes())
    ours, theirs = ((f / "policy/policy.safetensors").read_bytes() for f in (folder, unbroken))
    assert ours == theirs and not torch.are_deterministic_algorithms_enabled()
    with pytest.raises(InputError, match="resume=True"):
        composer.train("tiny.yaml", out="runs/tiny")
    assert composer.train("tiny.yaml", ["wandb.project=arm"], "runs/tiny", resume=True) == run
    with pytest.raises(InputError, match="list of texts"):
        composer.train("tiny.yaml", "seed=1")


def test_workers_do_not_repeat_the_script_and_an_interruption_is_pythons(workshop, monkeypatch):
    script, told = ModuleType("__main__"), {}
    script.__file__ = "unguarded.py"

    def interrupted(*_, **__):
        told.update(get_preparation_data("worker"))
        sys.exit(128 + signal.SIGINT)

    monkeypatch.setitem(sys.modules, "__main__", script)
    monkeypatch.setattr("composer.training.run.run", interrupted)
    with pytest.raises(KeyboardInterrupt):
        composer.train("tiny.yaml")
    assert told and "init_main_from_path" not in told and sys.modules["__main__"] is script


def test_weights_and_biases_gets_each_stages_curves_and_the_results(workshop, wandb):
    _, results = composer.train("tiny.yaml", [*SHORT, "wandb.project=arm"], "first")
    (begun,) = wandb.init.call_args_list
    assert (begun.kwargs["project"], begun.kwargs["name"]) == ("arm", "first")
    assert begun.kwargs["config"]["stages"]["policy"]["steps"] == 2
    logged = [call.args[0] for call in wandb.run.log.call_args_list]
    for stage, history in results["training"].items():
        totals = [row[f"{stage}-total"] for row in logged if f"{stage}-total" in row]
        assert totals == [entry["total"] for entry in history] != []
    assert wandb.run.summary["training_seconds"] == results["training_seconds"]
    wandb.run.finish.assert_called_once_with(0)


def test_without_the_package_wandb_is_refused_at_once(workshop, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    with pytest.raises(InputError, match=r"policy-composer\[wandb\]"):
        composer.train("tiny.yaml", ["wandb.project=arm"])
    assert not Path("runs").exists()


def test_an_intervention_changes_nothing_before_its_step(unbroken):
    both = composer.explain_episode(
        unbroken, 2, instruction="stop", from_step=3, overrides=["evaluation.instruction=go"]
    )
    assert [line["instruction"] for line in both.intervention.lines()] == ["go"] * 3 + ["stop"] * 5


def test_a_trace_plays_in_a_notebook_and_cannot_reach_it(unbroken, browser):
    said = f'"></iframe>{AWKWARD}'
    explanation = composer.explain_episode(unbroken, 2, instruction=said, from_step=3)
    assert repr(explanation).startswith("Episode 2: recorded episode, 8 steps")
    with browser.new_page() as notebook:
        notebook.set_content(f"<main>{explanation._repr_html_() * 2}</main>")
        assert notebook.locator("main *").count() == 2
        _, first, second = notebook.frames
        first.locator("#scrubber").fill("5")
        assert said in first.inner_text("main") and first.locator(".episode").count() == 2
        assert first.inner_text("#clock") != second.inner_text("#clock")
        reach = "() => { try { return parent.document.title } catch (error) { return error.name } }"
        assert first.evaluate(reach) == "SecurityError"

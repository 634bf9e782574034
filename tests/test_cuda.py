"""Training and acting on an NVIDIA GPU. These need no download, and skip without a GPU."""

import json
import shutil

import numpy as np
import pytest
import torch
from miniatures import dots
from painted_scenes import replace_teachers
from safetensors.torch import load_file

import composer
from composer import fit
from composer.runtime.cuda_graphs import GraphedSampler
from composer.training.callbacks import RampedEMA
from composer.training.stage import StageModule
from skills.condition import Condition

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")

HEADS = ["kind=diffusion", "schedule=edm trunk=unet", "kind=flow trunk=mlp", "kind=shortcut"]
HEADS += ["kind=act spread=1", "kind=regression causal=true"]
DISTILLED = "world.kind=distilled world.frames=4 world.names=[cup,plate] stages.finetune=null"
RUNS = [
    "head.kind=diffusion execution.history=2 router.foresight=true",
    f"{DISTILLED} stages.world.losses.slots=1 head.kind=flow selector.evidence=all",
    "selector.kind=global head.kind=act augmentation.shift=2",
    "head.trunk=unet hardware.workers=2 execution.magnify=2",
]


def train(*settings, out="run", device="cuda"):
    fit.main(["tiny.yaml", f"hardware.device={device}", *settings, "--out", out, "--resume"])


def steps_of(agent):
    return [agent.act(frame | {"instruction": ""}) for frame in dots(0)]


@pytest.mark.parametrize("settings", RUNS)
def test_a_policy_trained_in_bf16_acts_alike_on_the_gpu_and_the_cpu(
    workshop, monkeypatch, settings
):
    replace_teachers(monkeypatch)
    train("hardware.precision=bf16", *settings.split())
    on_gpu, on_cpu = (steps_of(composer.load("run", device)) for device in ("cuda", "cpu"))
    for ours, theirs in zip(on_gpu, on_cpu, strict=True):
        assert (ours.skill, ours.slots) == (theirs.skill, theirs.slots)
        np.testing.assert_allclose(ours.action, theirs.action, atol=0.02)
        np.testing.assert_allclose(ours.masks, theirs.masks, atol=0.02)


def test_real_time_chunking_acts_alike_on_the_gpu_and_the_cpu(workshop):
    train()
    delay = ["execution.execute=2", "execution.delay=2"]
    runs = (steps_of(composer.load("run", device, overrides=delay)) for device in ("cuda", "cpu"))
    np.testing.assert_allclose(*([step.action for step in steps] for steps in runs), atol=0.02)


def test_the_moving_average_stays_on_the_gpu_and_no_step_waits(workshop, monkeypatch):
    places, waits = set(), []

    def watched(method):
        def call(self, *arguments):
            trainer = arguments[0] if isinstance(self, RampedEMA) else self.trainer
            # Constants may move to the device once.
            torch.cuda.set_sync_debug_mode("error" if trainer.global_step > 1 else "default")
            try:
                return method(self, *arguments)
            finally:
                torch.cuda.set_sync_debug_mode("default")
                waits.append(method.__name__)
                if isinstance(self, RampedEMA):
                    places.update(p.device.type for p in self._average_model.parameters())

        return call

    monkeypatch.setattr(RampedEMA, "on_train_batch_end", watched(RampedEMA.on_train_batch_end))
    step = watched(StageModule.training_step)
    monkeypatch.setattr(StageModule, "training_step", lambda self, batch: step(self, batch))
    train()
    assert places == {"cuda"} and waits.count("training_step") == 4 + 8 + 3


def test_a_run_from_the_gpu_is_finished_on_the_cpu(workshop):
    train("checkpoint.every_steps=4", "stages.finetune=null")
    shutil.copytree("run", "moved")
    (workshop / "moved/results.json").unlink()
    train("stages.finetune=null", out="moved", device="cpu")
    weights = (load_file(f"{run}/policy/policy.safetensors") for run in ("run", "moved"))
    torch.testing.assert_close(*weights, atol=1e-4, rtol=0)


def test_compiling_leaves_the_losses_as_they_are(workshop):
    for out, compiles in (("plain", "false"), ("compiled", "true")):
        train(f"hardware.compile={compiles}", "head.dropout=0", "router.layers=1", out=out)
    plain, compiled = (
        json.loads((workshop / out / "results.json").read_bytes())["training"]["policy"][-1]
        for out in ("plain", "compiled")
    )
    assert compiled == pytest.approx(plain, rel=0.05, abs=1e-3)


@pytest.mark.parametrize("settings", HEADS)
def test_a_replayed_graph_follows_its_inputs(make_head, condition, settings):
    head = make_head(settings).cuda()
    graphed = GraphedSampler(head)
    for batch in (1, 1, 3):
        given = Condition(*(x.cuda() for x in condition(batch)))
        noise = torch.randn(batch, 4, 2, device="cuda")
        with torch.no_grad():
            torch.testing.assert_close(graphed(given, noise), head.sample(given, noise))
    assert len(graphed.recordings) == 2

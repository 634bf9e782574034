import gymnasium
import numpy as np
import pytest
import torch

from composer import export
from composer.onnx import token_inputs

onnxruntime = pytest.importorskip("onnxruntime")


def test_onnx_runtime_decides_as_pytorch_does(trained, agent, tmp_path):
    export.main([str(trained), "--out", str(tmp_path / "onnx")])
    read, decide = (
        onnxruntime.InferenceSession(tmp_path / f"onnx/{n}.onnx") for n in ("text", "policy")
    )
    for seed, options in enumerate([{}, {}, {}, {"texture": True}]):
        with gymnasium.make("composer/Tabletop-v1", split="tune", **options) as env:
            frame, _ = env.reset(seed=seed)
        agent.reset(seed)
        steps = [agent.act(frame) for _ in range(4)]

        generator = torch.Generator().manual_seed(seed)
        torch.rand(agent.slot_count, generator=generator)
        tokens = token_inputs(agent.text, frame["instruction"])
        inputs = dict(zip(["sentence", "words"], read.run(None, tokens), strict=True)) | {
            "image.static": frame["images"]["static"],
            "state": frame["state"].astype(np.float32),
            "noise": torch.randn(4, 7, generator=generator).numpy(),
            "is_word": tokens["is_word"],
        }
        actions, skill, probs, slots, scores, masks, names, *_ = decide.run(None, inputs)
        assert np.abs(actions - [step.action for step in steps]).max() < 1e-3
        step = steps[0]
        assert agent.skills[skill] == step.skill
        assert [slot for slot in slots if slot < agent.slot_count] == step.slots
        assert np.allclose(probs, list(step.skill_probs.values()), atol=1e-3)
        assert np.allclose(scores, step.slot_scores, atol=1e-2)
        assert [[*agent.policy.spec.names, ""][name] for name in names] == step.slot_names
        assert np.abs(masks - step.masks).max() < 1e-2

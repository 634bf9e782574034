"""How far ONNX Runtime's decisions are from PyTorch's, over frames of a dataset.

python benchmarks/onnx_match.py RUN EXPORT DATA FRAMES
"""

import sys
from pathlib import Path

import numpy as np
import onnxruntime
import torch

import composer
from composer.onnx import token_inputs

run, export, root, count = sys.argv[1:]
agent, data = composer.load(run), composer.open_dataset(root)
read, decide = (onnxruntime.InferenceSession(Path(export, f"{n}.onnx")) for n in ("text", "policy"))
rng, errors, agreed = np.random.default_rng(0), [], 0
for seed in range(int(count)):
    episode = data[rng.integers(len(data))]
    frame = agent.policy.spec.checked(episode[rng.integers(len(episode))])
    agent.reset(seed)
    step, chunk = agent.act(frame), agent.latest.chunk

    generator = torch.Generator().manual_seed(seed)
    torch.rand(agent.slot_count, generator=generator)  # The agent draws these before its noise.
    tokens = token_inputs(agent.text, frame["instruction"])
    inputs = dict(zip(["sentence", "words"], read.run(None, tokens), strict=True)) | {
        **{f"image.{camera}": image for camera, image in frame["images"].items()},
        "state": frame["state"].astype(np.float32),
        "noise": torch.randn(chunk.shape, generator=generator).numpy(),
        "is_word": tokens["is_word"],
    }
    actions, skill, _, *slots = decide.run(None, inputs)
    errors.append(np.abs(actions[:: agent.action_repeat] - chunk).max())
    chosen = [slot for slot in slots[0] if slot < agent.slot_count] if slots else []
    agreed += (agent.skills[skill], chosen) == (step.skill, step.slots)
print(f"Actions differ by {np.median(errors):.1e} at the median, and {max(errors):.1e} at most.")
print(f"Skill and slots are the same in {agreed} of {count} decisions.")

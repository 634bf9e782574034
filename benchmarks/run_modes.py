"""Success of one policy on the same starts: in process, served, and as an ONNX graph.

python benchmarks/run_modes.py RUN EPISODES [ONNX_FOLDER] [key=value ...]

The served client behaves as openpi's do: it keeps one connection, and never sends `reset`.
"""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

import composer
from composer.envs.catalogue import environment_of
from composer.evaluation.statistics import success_rate
from composer.onnx import token_inputs
from composer.policy.settings import load_evaluation
from composer.serving.session import Session
from composer.serving.wire import pack, unpack

Observation = dict[str, Any]
Decide = Callable[[Observation], Iterator[np.ndarray]]

run, episodes, *rest = sys.argv[1:]
overrides, exports = [a for a in rest if "=" in a], [Path(a) for a in rest if "=" not in a]
torch.set_num_threads(1)
agent = composer.load(run, overrides=[o for o in overrides if not o.startswith("evaluation.")])
spec, settings = agent.policy.spec, load_evaluation(Path(run), overrides).evaluation
execute, session = agent.policy.model.execution.execute * spec.action_repeat, Session(agent)


def in_process(seed: int) -> Decide:
    agent.reset(seed)
    return lambda seen: iter([agent.act(seen).action])


def served(_: int) -> Decide:
    def decide(seen: Observation) -> Iterator[np.ndarray]:
        request = {f"observation/{camera}": image for camera, image in seen["images"].items()}
        request |= {"observation/state": seen["state"], "prompt": seen["instruction"]}
        return iter(session.answer(unpack(pack(request)))["actions"][:execute])

    return decide


def exported(seed: int) -> Decide:
    rng, shapes = np.random.default_rng(seed), {o.name: o.shape for o in graph.get_outputs()}
    inputs = {"memory": np.zeros(shapes["next_memory"], np.float32)}

    def decide(seen: Observation) -> Iterator[np.ndarray]:
        if "words" not in inputs:
            tokens = token_inputs(agent.text, seen["instruction"])
            inputs["sentence"], inputs["words"] = text_graph.run(None, tokens)
            inputs["is_word"] = tokens["is_word"]
        inputs.update({f"image.{camera}": seen["images"][camera] for camera in spec.cameras})
        inputs["state"] = np.asarray(seen["state"], np.float32)
        inputs["noise"] = rng.standard_normal((agent.policy.model.head.horizon, spec.action), "f")
        actions, inputs["memory"] = graph.run(["actions", "next_memory"], inputs)
        return iter(actions[:execute])

    return decide


modes = {"In process": in_process, "Served": served}
for folder in exports:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    text_graph, graph = (
        onnxruntime.InferenceSession(folder / f"{name}.onnx", options)
        for name in ("text", "policy")
    )
    modes["ONNX"] = exported

with environment_of(spec.simulator, settings).make(spec, settings) as env:
    for name, begin in modes.items():
        outcomes = []
        for seed in range(int(episodes)):
            observation, info = env.reset(seed=seed)
            decide, actions, is_over = begin(seed), iter(()), False
            while not is_over:
                if (action := next(actions, None)) is None:
                    action = next(actions := decide(observation))
                observation, _, terminated, truncated, info = env.step(action)
                is_over = terminated or truncated
            outcomes.append(info)
        rate = success_rate(outcomes)
        low, high = rate["interval"]
        print(f"{name}: {rate['success']:.1%} of {episodes} ({low:.1%} to {high:.1%})", flush=True)

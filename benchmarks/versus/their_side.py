"""Runs in LeRobot's environment, and uses it as its own examples do. The last line is the result.

python their_side.py JOB ARGUMENT ...
"""

import json
import sys
import time
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch
from lerobot.configs import PreTrainedConfig
from lerobot.datasets import LeRobotDataset
from lerobot.policies import get_policy_class, make_pre_post_processors
from lerobot.policies.utils import prepare_observation_for_inference

IMAGES = "observation.images."


def write(episodes: str, out: str, kind: str) -> int:
    """Turns a folder with an `.npz` for each episode into a dataset of `video` or `image`."""
    files = sorted(Path(episodes).glob("*.npz"))
    features = {
        name: {"dtype": kind, "shape": array.shape[1:], "names": ["height", "width", "channels"]}
        if name.startswith(IMAGES)
        else {"dtype": "float32", "shape": array.shape[1:], "names": None}
        for name, array in np.load(files[0]).items()
    }
    dataset = LeRobotDataset.create("local/data", 10, features, out, use_videos=kind == "video")
    for file in files:
        arrays = dict(np.load(file))
        for row in zip(*arrays.values(), strict=True):
            dataset.add_frame(dict(zip(arrays, row, strict=True)) | {"task": "do the task"})
        dataset.save_episode()
    dataset.finalize()
    return len(files)


def loading(root: str, batch: str, batches: str, workers: str) -> float:
    """Samples a second, with the loader's settings as in `lerobot-train`."""
    chunk = {"action": [step / 10 for step in range(16)]}
    dataset = LeRobotDataset("local/data", root, delta_timestamps=chunk, return_uint8=True)
    order = torch.utils.data.RandomSampler(dataset, True, int(batch) * (int(batches) + 20))
    loader = iter(
        torch.utils.data.DataLoader(dataset, int(batch), sampler=order, num_workers=int(workers))
    )
    for _ in range(20):
        next(loader)
    started = time.perf_counter()
    return sum(len(samples["action"]) for samples in loader) / (time.perf_counter() - started)


def latency(checkpoint: str, repeats: str, onednn: str, precision: str, compiles: str) -> float:
    """Median seconds from raw images to a chunk in the robot's units."""
    torch.backends.mkldnn.enabled = onednn == "on"
    policy, before, after = _load(checkpoint)
    if compiles == "True":  # As `compile_model` does it, which would rename the saved weights.
        policy.diffusion.unet = torch.compile(policy.diffusion.unet)
    raw = {
        name: np.zeros((*feature.shape[1:], 3), np.uint8)
        if name.startswith(IMAGES)
        else np.zeros(feature.shape, np.float32)
        for name, feature in policy.config.input_features.items()
    }
    seconds = []
    for _ in range(int(repeats) + 2):
        policy.reset()
        started = time.perf_counter()
        with torch.inference_mode(), torch.autocast("cpu", enabled=precision == "bf16"):
            seen = prepare_observation_for_inference(dict(raw), torch.device("cpu"))
            after(policy.select_action(before(seen)).float()).numpy()
        seconds.append(time.perf_counter() - started)
    return median(seconds[2:])


def pusht(checkpoint: str, episodes: str, first_seed: str) -> dict[str, float]:
    import gymnasium

    policy, before, after = _load(checkpoint)
    name, count = "gym_pusht:gym_pusht/PushT-v0", int(episodes)
    envs = [gymnasium.make(name, obs_type="pixels_agent_pos") for _ in range(count)]
    seen = [env.reset(seed=int(first_seed) + n)[0] for n, env in enumerate(envs)]
    best, won = np.zeros(count), np.zeros(count, bool)
    for _ in range(300):
        pixels, state = (torch.from_numpy(np.stack([s[key] for s in seen])) for key in seen[0])
        batch = {f"{IMAGES}img": pixels.movedim(3, 1) / 255, "observation.state": state.float()}
        with torch.inference_mode():
            actions = after(policy.select_action(before(batch))).numpy()
        for n in np.flatnonzero(~won):
            seen[n], reward, won[n], *_ = envs[n].step(actions[n].clip(0, 512))
            best[n] = max(best[n], reward)
    return {"success": float(won.mean()), "best_reward": float(best.mean())}


def _load(checkpoint: str) -> tuple[Any, Any, Any]:
    config = PreTrainedConfig.from_pretrained(checkpoint)
    policy = get_policy_class(config.type).from_pretrained(checkpoint, config=config)
    return policy.eval(), *make_pre_post_processors(config, pretrained_path=checkpoint)


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (write, loading, latency, pusht)}
    print(json.dumps(jobs[sys.argv[1]](*sys.argv[2:])))

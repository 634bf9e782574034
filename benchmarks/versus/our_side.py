"""Our half of the comparison, in a process of its own as theirs is. The last line is the result.

python our_side.py JOB ARGUMENT ...
"""

import json
import sys
import time
from statistics import median

import numpy as np

import composer
from composer.data.cache import FrameCache
from composer.system.processes import keep_freed_memory


def loading(root: str, batch: str, batches: str) -> dict[str, float]:
    """Every camera's image, the state and a chunk of 16 actions, as training reads them."""
    import torch  # Not at the top, where each process that fills the cache would wait for it.

    started, dataset = time.perf_counter(), composer.open_dataset(root)
    frames = FrameCache(dataset, list(dataset.example()["images"]))
    sampler, cached = frames.sampler([0]), time.perf_counter()
    keep_freed_memory()
    for step in range(int(batches)):
        rows = sampler.draw(step, int(batch), 16).rows
        images = [frames.images(camera, rows[:, 0]) for camera in frames.image_shapes]
        torch.utils.data.default_convert([images, frames.state[rows[:, 0]], frames.action[rows]])
    return {
        "rate": int(batch) * int(batches) / (time.perf_counter() - cached),
        "first_pass": len(frames) / (cached - started),
        "bytes": sum(path.stat().st_size for path in frames.entries[0].folder.iterdir()),
    }


def latency(run: str, repeats: str, weights: str, *overrides: str) -> float:
    """Median seconds from raw images to a chunk and its trace, within an episode."""
    from composer.runtime import packing

    if weights == "fp32":
        packing.can_pack = lambda: False  # As on ARM.
    agent, seconds = composer.load(run, overrides=overrides), []
    spec = agent.policy.spec
    images = {camera: np.zeros((*size, 3), np.uint8) for camera, size in spec.recorded.items()}
    while len(seconds) < int(repeats) + 2:
        decides, started = agent.is_due, time.perf_counter()
        agent.act({"images": images, "state": np.zeros(spec.state), "instruction": ""})
        seconds += [time.perf_counter() - started] * decides
    return median(seconds[2:])


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (loading, latency)}
    print(json.dumps(jobs[sys.argv[1]](*sys.argv[2:])))

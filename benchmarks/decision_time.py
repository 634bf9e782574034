"""The time of a decision from two 640 x 480 images, on one thread.

python benchmarks/decision_time.py RUN

The run needs two cameras with distilled slots, which suit any size. The policy is set up as if its
data had been recorded at 640 x 480, and is shown frames of that data, enlarged.
"""

import sys
from pathlib import Path
from time import perf_counter

import numpy as np
import torch

import composer
from composer.data.images import resized, within
from composer.policy.settings import load_evaluation

SIZE = 480, 640
CHANGES_EVERY = 25

torch.set_num_threads(1)
agent = composer.load(run := Path(sys.argv[1]))
policy, data = agent.policy, load_evaluation(run, []).data
sizes = {name: within(SIZE, data.side_of(n)) for n, name in enumerate(policy.spec.cameras)}
recorded = dict.fromkeys(sizes, SIZE)
policy.spec = policy.spec.model_copy(update={"cameras": sizes, "recorded": recorded})
policy.vision.world_model.sizes = sizes
seconds: dict[str, list[float]] = {"the same instruction": [], "a new instruction": []}
for number, episode in enumerate(list(composer.open_dataset(data.root))[:20]):
    agent.reset()
    for time, frame in enumerate(episode):
        images = {camera: resized(image, SIZE) for camera, image in frame["images"].items()}
        said = f"{frame['instruction']}, {number}, {time // CHANGES_EVERY}"
        started = perf_counter()
        step = agent.act(frame | {"images": images, "instruction": said})
        if time and step.planned_at == time:
            [*seconds.values()][time % CHANGES_EVERY == 0].append(perf_counter() - started)
print(f"Seen at {policy.spec.cameras}.")
for case, times in seconds.items():
    median, slow = 1000 * np.percentile(times, [50, 99])
    print(f"{len(times)} decisions with {case}: median {median:.1f} ms, 99th percentile {slow:.1f}")

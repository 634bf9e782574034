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

torch.set_num_threads(1)
agent = composer.load(run := Path(sys.argv[1]))
policy, data = agent.policy, load_evaluation(run, []).data
sizes = {name: within(SIZE, data.side_of(n)) for n, name in enumerate(policy.spec.cameras)}
recorded = dict.fromkeys(sizes, SIZE)
policy.spec = policy.spec.model_copy(update={"cameras": sizes, "recorded": recorded})
policy.vision.world_model.sizes = sizes
seconds = []
for episode in list(composer.open_dataset(data.root))[:20]:
    agent.reset()
    for time, frame in enumerate(episode):
        images = {camera: resized(image, SIZE) for camera, image in frame["images"].items()}
        started = perf_counter()
        step = agent.act(frame | {"images": images})
        if time and step.planned_at == time:
            seconds.append(perf_counter() - started)
median, slow = 1000 * np.percentile(seconds, [50, 95])
print(f"Seen at {policy.spec.cameras}. Over {len(seconds)} decisions:")
print(f"the median takes {median:.1f} ms, and the 95th percentile {slow:.1f} ms.")

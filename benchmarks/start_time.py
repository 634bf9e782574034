"""The time from a fresh process to a policy's first action, beside that of `import torch`.

python benchmarks/start_time.py RUN
"""

import subprocess
import sys
from pathlib import Path
from statistics import median
from time import perf_counter

ACT = """
import sys, numpy, composer
checks = "execution.check_cameras=false", "execution.state_tolerance=null"
agent = composer.load(sys.argv[1], overrides=checks)
spec = agent.policy.spec
images = {camera: numpy.zeros((*size, 3), numpy.uint8) for camera, size in spec.cameras.items()}
agent.act({"images": images, "state": numpy.zeros(spec.state), "instruction": "lift the block"})
"""


def seconds(program: str) -> float:
    started = perf_counter()
    subprocess.run([sys.executable, "-c", program, sys.argv[1]], check=True)
    return perf_counter() - started


pairs = [(seconds("import torch"), seconds(ACT)) for _ in range(5)]
bare, whole = map(median, zip(*pairs, strict=True))
size = sum(file.stat().st_size for file in Path(sys.argv[1], "policy").iterdir())
print(f"The first action takes {whole:.1f} s, {whole / bare:.2f} times the {bare:.1f} s of torch.")
print(f"policy/ takes {size / 1e6:.1f} MB.")

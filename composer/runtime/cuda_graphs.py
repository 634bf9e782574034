"""Samples through CUDA graphs, since launching kernels takes most of one chunk's time on a GPU."""

from threading import Lock
from typing import NamedTuple

import torch
from torch import Tensor

from skills.condition import Actions, Condition
from skills.heads.base import ActionHead

WARM_UPS = 3
"""Libraries choose algorithms and take their workspaces in the first calls."""


class Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    chunk: Actions


class GraphedSampler:
    """Stands in for a head's `sample`, which must never wait for a value or copy from the host."""

    def __init__(self, head: ActionHead) -> None:
        self.head, self.lock = head, Lock()
        self.recordings: dict[tuple[torch.Size, int], Recording] = {}

    @torch.inference_mode()
    def __call__(self, condition: Condition, noise: Actions) -> Actions:
        inputs = [*condition, noise]
        # A graph holds the weights' addresses, which change if the head is moved and moved back.
        key = noise.shape, next(self.head.parameters()).data_ptr()
        with self.lock, torch.cuda.device(noise.device):
            if key not in self.recordings:
                self.recordings[key] = self._record(inputs)
            graph, kept, chunk = self.recordings[key]
            for place, value in zip(kept, inputs, strict=True):
                place.copy_(value)
            graph.replay()
            return chunk.clone()

    def _record(self, inputs: list[Tensor]) -> Recording:
        *parts, noise = kept = [x.clone(memory_format=torch.contiguous_format) for x in inputs]
        graph, aside = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        aside.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(aside):
            for _ in range(WARM_UPS):
                self.head.sample(Condition(*parts), noise)
        torch.cuda.current_stream().wait_stream(aside)
        with torch.cuda.graph(graph, stream=aside, capture_error_mode="thread_local"):
            chunk = self.head.sample(Condition(*parts), noise)
        return Recording(graph, kept, chunk)

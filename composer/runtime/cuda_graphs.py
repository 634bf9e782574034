"""Samples on a GPU by CUDA graphs: for one chunk, launching the kernels takes most of the time."""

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
    """A head's `sample`, which must never wait for a value or copy one from the host."""

    def __init__(self, head: ActionHead) -> None:
        self.head, self.lock = head, Lock()
        self.recordings: dict[torch.Size, Recording] = {}

    @torch.inference_mode()
    def __call__(self, condition: Condition, noise: Actions) -> Actions:
        inputs = [*condition, noise]
        with self.lock, torch.cuda.device(noise.device):
            if noise.shape not in self.recordings:
                self.recordings[noise.shape] = self._record(inputs)
            graph, kept, chunk = self.recordings[noise.shape]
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

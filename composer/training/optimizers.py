"""The optimisers that a stage can name, and their schedule."""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from timm.optim.muon import zeropower_via_newtonschulz
from torch import Tensor, nn

from composer.recipe.stages import Optimizer

QUINTIC = [(3.4445, -4.775, 2.0315)]
"""The Newton-Schulz iteration's coefficients, as Muon's authors give them."""
NEWTON_SCHULZ_STEPS = 5
LEAST_SIDE = 64
"""A matrix with a shorter side is left to AdamW."""
ADAMW_RMS = 0.2
"""The usual size of AdamW's updates. Muon's are scaled to it, so one learning rate serves both."""
MOMENTUM = 0.95


class Muon(torch.optim.AdamW):
    """Orthogonalised momentum for weight matrices, and AdamW for everything else.

    The libraries' versions go matrix by matrix, which at laptop size takes as long as the rest of
    a training step. This one stacks the matrices of each shape.
    """

    def __init__(self, groups: list[dict[str, Any]], bf16: bool, **settings: Any) -> None:
        super().__init__(groups, **settings)
        self.dtype = torch.bfloat16 if bf16 else torch.float32

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        with torch.no_grad():
            for group in self.param_groups:
                shapes = defaultdict(list)
                for weight in group["params"]:
                    if (
                        weight.grad is not None
                        and weight.ndim == 2
                        and min(weight.shape) >= LEAST_SIDE
                    ):
                        shapes[tuple(sorted(weight.shape))].append(weight)
                for shape, weights in shapes.items():
                    self._step_matrices(weights, shape, group["lr"], group["weight_decay"])
        super().step()
        return loss

    def _step_matrices(
        self, weights: list[Tensor], shape: tuple[int, ...], lr: float, decay: float
    ) -> None:
        def wide(matrix: Tensor) -> Tensor:
            return matrix if matrix.shape == shape else matrix.T

        directions = []
        for weight in weights:
            state, gradient = self.state[weight], weight.grad
            assert gradient is not None
            if not state:  # AdamW expects a step count in every state that it loads.
                state.update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
            directions.append(
                wide(gradient.lerp(state["momentum"].lerp_(gradient, 1 - MOMENTUM), MOMENTUM))
            )
            weight.grad = None
        updates = zeropower_via_newtonschulz(
            torch.stack(directions), NEWTON_SCHULZ_STEPS, QUINTIC, dtype=self.dtype
        )
        for weight, update in zip(weights, updates, strict=True):
            wide(weight).mul_(1 - lr * decay).add_(update, alpha=-lr * ADAMW_RMS * shape[1] ** 0.5)


def build_optimizer(module: nn.Module, settings: Optimizer, bf16: bool) -> torch.optim.Optimizer:
    """An optimiser of the weights that need gradients. Biases and norms get no weight decay."""
    trained = [weight for weight in module.parameters() if weight.requires_grad]
    groups = [
        {"params": [p for p in trained if p.ndim > 1], "weight_decay": settings.weight_decay},
        {"params": [p for p in trained if p.ndim <= 1], "weight_decay": 0.0},
    ]
    shared: dict[str, Any] = {"lr": settings.lr, "betas": (0.9, 0.95), "fused": True}
    return (
        Muon(groups, bf16, **shared)
        if settings.kind == "muon"
        else torch.optim.AdamW(groups, **shared)
    )


def warm_cosine(step: float, steps: float, warmup: float) -> float:
    """The learning rate's factor: a cosine decay, with a linear warm-up over that share of it."""
    return min(1, (step + 1) / max(1, warmup * steps)) * (1 + math.cos(math.pi * step / steps)) / 2

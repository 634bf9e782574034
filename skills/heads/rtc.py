"""Real-time chunking (RTC; Black et al., 2025): prefix guidance for a denoising step.

While a new chunk is computed, the robot runs on with the old one. Each denoising step is guided
towards that running chunk: fully for the actions that will have been executed before the new chunk
is ready, and less and less for the rest. It needs no training.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F

from skills.condition import Actions
from skills.heads.joining import Join

MOST_GUIDANCE = 5.0
"""The paper's limit on the guidance weight. Without it, a sampler with few steps overshoots."""


def guided_denoise(
    denoise: Callable[[Actions], Actions],
    noisy: Actions,
    signal: float,
    noise: float,
    join: Join | None,
) -> Actions:
    """Predicts the clean chunk, guided towards the running chunk if `join` gives one.

    `noisy` is `signal` parts chunk and `noise` parts noise.
    """
    if join is None:
        return denoise(noisy)
    with torch.enable_grad():
        clean = denoise(noisy := noisy.detach().requires_grad_())
    horizon = clean.shape[1]
    target = F.pad(join.running, (0, 0, 0, horizon - join.running.shape[1]))
    (pull,) = torch.autograd.grad(clean, noisy, join.weights(horizon) * (target - clean.detach()))
    # The paper's weight is for a flow, whose two parts add up to 1.
    time = max(signal / (signal + noise), 1e-6)
    strength = min(MOST_GUIDANCE, (time**2 + (1 - time) ** 2) / (time * (1 - time)))
    guided = clean.detach() + strength * noise * pull
    # Near pure noise a trunk ignores its input, so that no gradient can steer the first steps.
    return torch.cat(
        [target[:, : join.committed].expand(len(guided), -1, -1), guided[:, join.committed :]], 1
    )

"""Sets what a policy takes from its data's statistics, and not from gradients."""

import numpy as np
import torch

from composer.console import console
from composer.data.cache import FrameCache
from composer.policy import Policy
from composer.training.examples import CachedExamples
from composer.training.frozen import look_at

WINDOWS, ENDINGS = 20_000, 512
LEAST_PACE = 0.01


@torch.no_grad()
def prime(
    policy: Policy, frames: FrameCache, mirrored: bool, device: torch.device, bf16: bool
) -> None:
    typical = frames.typical_rows()
    for name, scaling, values in (
        ("state", policy.state_scaling, frames.state[typical]),
        ("action", policy.action_scaling, frames.action[typical]),
    ):
        if constant := scaling.fit(values):
            console.print(f"Warning: {name} columns {constant} are constant, so are not scaled.")

    windows = frames.sampler([0]).draw(0, WINDOWS, policy.model.head.horizon)
    now, before = (torch.from_numpy(frames.state[r]) for r in (windows.rows[:, 0], windows.before))
    change = policy.state_scaling(now) - policy.state_scaling(before)
    policy.state_pace.copy_((2 * change.square().mean(0).sqrt()).clamp(min=LEAST_PACE))
    targets = frames.action[typical]
    if policy.model.actions.relative_to:
        targets = (frames.action[windows.rows] - policy.origin(now).numpy())[windows.valid]
    policy.chunk_scaling.fit(targets, policy.model.actions.scaling)

    if policy.world is not None:
        # The camera never shows the mirrored half, whose background may be a pixel off.
        rows = typical[: len(typical) // (1 + mirrored)]
        policy.world.extractor.prepare(CachedExamples(frames, rows, device, bf16))


@torch.no_grad()
def note_endings(policy: Policy, frames: FrameCache) -> None:
    """This alone needs the trained world model."""
    if policy.endings is not None:
        last = (frames.first_rows + frames.lengths - 1)[:: len(frames.lengths) // ENDINGS + 1]
        policy.cpu().eval()
        groups = np.array_split(last, len(last) // 16 + 1)
        policy.endings.fit(torch.cat([look_at(policy, frames, rows).slots for rows in groups]))

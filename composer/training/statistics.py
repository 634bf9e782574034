"""Sets what a policy takes from its data's statistics, and not from gradients."""

import numpy as np
import torch

from composer.data.angles import wrap_periods
from composer.data.cache import FrameCache
from composer.policy.model import Policy
from composer.policy.slot_vision import SlotVision
from composer.system.console import console
from composer.training.examples import CachedExamples
from composer.training.frozen import find_slots_at
from perception.slots import Slots

WINDOWS, ENDINGS = 20_000, 512
MOST_ANGLE_ROWS = 10**6
LEAST_STEP = 0.01


def find_periods(frames: FrameCache, values: np.ndarray) -> dict[int, float]:
    """Which columns of the cache's states or actions are angles that wrap."""
    stride = int(frames.lengths.sum()) // MOST_ANGLE_ROWS + 1
    places = zip(frames.first_rows[::stride], frames.lengths[::stride], strict=True)
    return wrap_periods([values[first : first + length] for first, length in places])


@torch.no_grad()
def fit_statistics(policy: Policy, frames: FrameCache) -> None:
    typical = frames.typical_rows()
    for name, normalizer, values in (
        ("state", policy.state_normalizer, frames.state[typical]),
        ("action", policy.action_normalizer, frames.action[typical]),
    ):
        if constant := normalizer.fit(values):
            console.print(f"Warning: {name} columns {constant} are constant, so are not scaled.")

    windows = frames.sampler([0]).draw(0, WINDOWS, policy.model.head.horizon)
    now, before = (torch.from_numpy(frames.state[r]) for r in (windows.rows[:, 0], windows.before))
    change = policy.state_normalizer.normalize(now) - policy.state_normalizer.normalize(before)
    policy.state_step.copy_((2 * change.square().mean(0).sqrt()).clamp(min=LEAST_STEP))
    settings = policy.model.actions
    chunks = frames.action[windows.rows] - policy.origin(now).numpy()
    if settings.scaling == "stepwise":
        policy.chunk_normalizer.fit(chunks)
    else:
        targets = chunks[windows.valid] if settings.relative_to else frames.action[typical]
        policy.chunk_normalizer.fit(targets, settings.scaling)


@torch.no_grad()
def prepare_vision(
    policy: Policy, frames: FrameCache, mirrored: bool, device: torch.device, bf16: bool
) -> None:
    typical = frames.typical_rows()
    # The camera never shows the mirrored half, whose background may be a pixel off.
    rows = typical[: len(typical) // (1 + mirrored)]
    policy.vision.prepare(CachedExamples(frames, rows, device, bf16))


def fit_endings(policy: Policy, frames: FrameCache) -> None:
    """Notes where objects are when demonstrations end, if `router.endings` asks for that."""
    if isinstance(policy.vision, SlotVision) and policy.vision.endings:
        policy.vision.endings.fit(_last_slots(policy, frames))


def fit_magnifier(policy: Policy, frames: FrameCache) -> None:
    """The same for `execution.magnify`, once training is over."""
    if isinstance(policy.vision, SlotVision):
        policy.vision.add_magnifier().fit(_last_slots(policy, frames))
        policy.spec = policy.spec.model_copy(update={"can_magnify": True})


def _last_slots(policy: Policy, frames: FrameCache) -> Slots:
    last = frames.last_rows[:: len(frames.lengths) // ENDINGS + 1]
    policy.cpu().eval()
    groups = np.array_split(last, len(last) // 16 + 1)
    return torch.cat([find_slots_at(policy, frames, rows).slots for rows in groups])

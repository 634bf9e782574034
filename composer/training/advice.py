"""Checks a trained policy on its own data, and says which settings to change if it finds faults."""

import numpy as np
import torch
from torch.utils.data import default_convert

from composer.data.cache import FrameCache
from composer.policy.model import Policy
from composer.policy.observation import Observation
from composer.policy.slot_vision import SlotVision
from composer.training.frozen import Sentences, find_slots_at
from perception import health
from perception.names import mentions
from perception.slots import Slots, is_present
from skills.selector import Task, TopK

CLIPS = 48
COLLAPSED_KL = 0.01
"""ACT's latent is unused below this KL, in nats. A choice between two modes takes 0.69."""
FAULTY_CLIPS, LOCKED_SCENES = 0.5, 0.9
"""The shares of the clips, and of the scenes, that must show a fault before advice is given."""
TRIED_INSTRUCTIONS = 6
"""How many instructions each scene is shown with, to see whether the selection depends on them."""


def advise(
    policy: Policy,
    frames: FrameCache,
    sentences: Sentences,
    histories: dict[str, list[dict[str, float]]],
) -> list[str]:
    advice = _on_slots(policy, frames, sentences)
    divergences = [history[-1]["kl"] for history in histories.values() if "kl" in history[-1]]
    if divergences and divergences[-1] < COLLAPSED_KL:
        advice.append(
            f"ACT's latent has collapsed (KL {divergences[-1]:.1g}), so the head is plain L1 "
            "regression. If the demonstrations do one thing in several ways, lower head.beta."
        )
    return advice


@torch.no_grad()
def _on_slots(policy: Policy, frames: FrameCache, sentences: Sentences) -> list[str]:
    if not isinstance(vision := policy.vision, SlotVision):
        return []
    policy.cpu().eval()
    windows = frames.sampler([0]).draw(0, CLIPS, length=3)
    rows = np.column_stack([windows.before, windows.rows])
    before, now, *later = (find_slots_at(policy, frames, moment) for moment in rows.T)
    tracker, images = (
        vision.world_model.tracker,
        frames.images(policy.spec.scene_camera, rows[:, 1]),
    )
    seen = tracker.followed(torch.stack([scene.slots for scene in (now, *later)], 1))
    state, actions = default_convert((frames.state[rows[:, 1]], frames.action[rows[:, 1:-1]]))
    observation = Observation(
        {}, state, actions[:, 0], now.slots, tracker.velocity(now.slots, before.slots)
    )
    # Wordings that name the same things in the same order may well choose the same slots.
    names, said = policy.spec.names, set(frames.instructions)
    instructions = len({tuple(mentions(text, names)) for text in said} if names else said)
    task = vision.reader(*sentences[windows.episode]).flatten(1)
    signs = [
        (
            health.unpredictable(policy.forecast(observation, actions), seen), FAULTY_CLIPS,
            "One slot's two-step forecast is far off in {:.0%} of clips, so it may hold two "
            "objects. Raise world.slots, or stages.world.steps.",
        ),
        (
            health.duplicated(seen), FAULTY_CLIPS,
            "Two slots stay nearly the same in {:.0%} of clips. Lower world.slots.",
        ),
        (
            _locked_on(vision, now.slots, task, instructions), LOCKED_SCENES,
            "The selector has locked on: in {:.0%} of scenes its first choice ignores the "
            "instruction. Train the policy stage longer, or give more weight to its hindsight, "
            "entropy or information loss.",
        ),
    ]  # fmt: skip
    own = vision.world_model.extractor.advice(torch.from_numpy(images), now.views[0])
    return own + [text.format(share) for share, limit, text in signs if share > limit]


def _locked_on(vision: SlotVision, slots: Slots, task: Task, instructions: int) -> float:
    """The share of scenes whose best slot stays the same under other episodes' instructions."""
    if not isinstance(vision.selector, TopK) or instructions < 2:
        return 0.0
    best = [
        vision.selector.score(slots, is_present(slots), task.roll(n, 0)).argmax(-1)
        for n in range(TRIED_INSTRUCTIONS)
    ]
    return float((torch.stack(best) == best[0]).all(0).float().mean())

"""Holds a policy's slots against the simulator's true masks. The policy never sees those."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from composer.runtime import Agent, Step
from perception.metrics import STANDS_FOR, foreground_ari, ious

Segmentation = dict[str, np.ndarray]

FORECAST_STEPS = 3
MOVED = 1.0
"""An object counts as moving if its mask's centre shifts by more pixels than this."""


class Probe:
    """Collects the evidence from every decision of every episode that it is shown."""

    def __init__(
        self, agent: Agent, segment: Callable[[], Segmentation], drops_targets: bool
    ) -> None:
        self.agent, self.segment, self.drops_targets = agent, segment, drops_targets
        self.samples: dict[str, list[float]] = defaultdict(list)
        self.object_ious: dict[str, list[float]] = defaultdict(list)

    def begin(self, targets: list[str]) -> None:
        self.targets = targets
        self.slot_of: dict[str, int] = {}
        self.moving: dict[str, tuple[int, np.ndarray]] = {}
        self.actions: list[np.ndarray] = []

    def target_slots(self, masks: np.ndarray) -> tuple[int, ...]:
        """Every slot that stands for one of the task's objects."""
        truth = self.segment()
        overlap = ious(masks, np.stack([truth[name] for name in self.targets]))
        return tuple(np.flatnonzero((overlap >= STANDS_FOR).any(0)).tolist())

    def before_action(self, step: Step, is_decision: bool) -> None:
        if is_decision:
            self._decision(step)
        self.actions.append(step.action)

    def after_action(self) -> None:
        if len(self.actions) != FORECAST_STEPS:
            return
        truth, path = self.segment(), self.agent.memory.forecast(np.stack(self.actions))
        forecast = path[-1] - path[0]
        for name, (slot, centre) in self.moving.items():
            if truth[name].any() and np.linalg.norm(shift := _centre(truth[name]) - centre) > MOVED:
                self.samples["forecast_error"].append(float(np.linalg.norm(forecast[slot] - shift)))
                self.samples["nothing_moves_error"].append(float(np.linalg.norm(shift)))

    def summary(self) -> dict[str, Any]:
        means = {name: float(np.mean(values)) for name, values in self.samples.items()}
        objects = {
            name: float(np.mean(values)) for name, values in sorted(self.object_ious.items())
        }
        return {"decisions": len(self.samples["fg_ari"]), **means, "iou_by_object": objects}

    def _decision(self, step: Step) -> None:
        truth = {name: mask for name, mask in self.segment().items() if mask.any()}
        objects = np.stack(list(truth.values()))
        overlap = dict(zip(truth, ious(step.masks, objects), strict=True))
        slot_of = {
            name: int(iou.argmax()) for name, iou in overlap.items() if iou.max() >= STANDS_FOR
        }
        seen = [name for name in self.targets if name in truth]
        found = [
            name in truth and (overlap[name][step.slots] >= STANDS_FOR).any()
            for name in self.targets
        ]
        for name in seen:
            self.object_ious[name].append(float(overlap[name].max()))
            self.samples["iou"].append(float(overlap[name].max()))
        self.samples["fg_ari"].append(foreground_ari(step.masks, objects))
        self.samples["target_chosen"].append(any(found))
        self.samples["all_targets_chosen"].append(all(found))
        self.samples["slots_chosen"].append(len(step.slots))
        if self.slot_of:
            swapped = {
                name for name, slot in slot_of.items() if self.slot_of.get(name, slot) != slot
            }
            self.samples["target_swapped"].append(bool(swapped & set(self.targets)))
            self.samples["any_object_swapped"].append(bool(swapped))
        self.slot_of, self.actions = slot_of, []
        self.moving = {name: (slot, _centre(truth[name])) for name, slot in slot_of.items()}


def _centre(mask: np.ndarray) -> np.ndarray:
    """x, then y."""
    return np.argwhere(mask).mean(0)[::-1]

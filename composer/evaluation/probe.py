"""Measures a policy's slots against the simulator's true masks, which the policy never sees."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
import numpy as np

from composer.recipe.evaluation import Evaluation
from composer.runtime.agent import Agent
from composer.runtime.masks import enlarged
from composer.runtime.planner import Step
from perception.metrics import STANDS_FOR, foreground_ari, ious

Segmentation = dict[str, np.ndarray]
Samples = dict[str, list[float]]
Evidence = tuple[Samples, Samples]
"""The samples of each measure, and those of each object's IoU."""

FORECAST_STEPS = 3
"""The world model's forecast is compared with the truth after this many policy steps."""
MOVED = 1.0
"""An object counts as moving if its mask's centre shifts by more pixels than this."""


class Probe:
    """Collects IoU, selection, tracking and forecast measures at every decision of a rollout."""

    def __init__(
        self, agent: Agent, segment: Callable[[], Segmentation], drops_targets: bool
    ) -> None:
        self.agent, self.segment, self.drops_targets = agent, segment, drops_targets
        self.samples: Samples = defaultdict(list)
        self.object_ious: Samples = defaultdict(list)

    def begin(self, targets: list[str]) -> None:
        self.targets = targets
        self.slot_of: dict[str, int] = {}
        self.moving: dict[str, tuple[int, np.ndarray]] = {}
        self.actions: list[np.ndarray] = []

    def target_slots(self, masks: np.ndarray) -> tuple[int, ...]:
        """Every slot that stands for one of the task's objects."""
        truth = self.segment()
        objects = np.stack([truth[name] for name in self.targets])
        overlap = ious(enlarged(masks, objects.shape[1:]), objects)
        return tuple(np.flatnonzero((overlap >= STANDS_FOR).any(0)).tolist())

    def before_action(self, step: Step, is_decision: bool) -> None:
        if is_decision:
            self._decision(step)
        self.actions.append(step.action)

    def after_action(self) -> None:
        if len(self.actions) != FORECAST_STEPS * self.agent.action_repeat:
            return
        actions = np.stack(self.actions[:: self.agent.action_repeat])
        truth, path = self.segment(), self.agent.memory.forecast(actions)
        spec = self.agent.policy.spec
        shrunk_by = len(next(iter(truth.values()))) / spec.cameras[spec.scene_camera][0]
        forecast = shrunk_by * (path[-1] - path[0])
        for name, (slot, centre) in self.moving.items():
            if truth[name].any() and np.linalg.norm(shift := _centre(truth[name]) - centre) > MOVED:
                self.samples["forecast_error"].append(float(np.linalg.norm(forecast[slot] - shift)))
                self.samples["nothing_moves_error"].append(float(np.linalg.norm(shift)))

    @property
    def evidence(self) -> Evidence:
        return self.samples, self.object_ious

    def _decision(self, step: Step) -> None:
        truth = {name: mask for name, mask in self.segment().items() if mask.any()}
        self.actions, self.moving = [], {}
        if not truth:
            return
        objects = np.stack(list(truth.values()))
        masks = enlarged(step.masks, objects.shape[1:])
        overlap = dict(zip(truth, ious(masks, objects), strict=True))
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
        self.samples["fg_ari"].append(float(foreground_ari(masks, objects)))
        if seen:
            self.samples["target_chosen"].append(any(found))
            self.samples["all_targets_chosen"].append(all(found))
        self.samples["slots_chosen"].append(len(step.slots))
        if self.slot_of:
            swapped = {
                name for name, slot in slot_of.items() if self.slot_of.get(name, slot) != slot
            }
            self.samples["target_swapped"].append(bool(swapped & set(self.targets)))
            self.samples["any_object_swapped"].append(bool(swapped))
        self.slot_of = slot_of
        self.moving = {name: (slot, _centre(truth[name])) for name, slot in slot_of.items()}


def summarise_slots(evidence: Sequence[Evidence]) -> dict[str, Any]:
    def means(tables: list[Samples]) -> dict[str, float]:
        names = sorted({name for table in tables for name in table})
        return {n: float(np.mean([v for table in tables for v in table.get(n, [])])) for n in names}

    samples, object_ious = ([probed[part] for probed in evidence] for part in (0, 1))
    decisions = sum(len(table.get("fg_ari", [])) for table in samples)
    return {"decisions": decisions, **means(samples), "iou_by_object": means(object_ious)}


def probe_for(agent: Agent, env: gymnasium.Env, settings: Evaluation) -> Probe | None:
    """A probe, or None without slots, without true masks, or under `execution.delay`."""
    is_delayed = agent.policy.model.execution.delay
    if is_delayed or not agent.slot_count or not env.has_wrapper_attr("segmentation"):
        return None
    return Probe(agent, env.get_wrapper_attr("segmentation"), settings.drop_targets)


def _centre(mask: np.ndarray) -> np.ndarray:
    """The mask's centre in pixels, as x and y."""
    return np.argwhere(mask).mean(0)[::-1]

"""An episode's trace on disk: JSON Lines for the steps, and one `.npz` for masks and images."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from composer.runtime import Step

FORMAT = 1


@dataclass
class Trace:
    camera: str
    about: dict[str, Any]
    """Facts that hold for the whole episode, such as its instruction."""
    steps: list[Step] = field(default_factory=list)
    images: dict[int, np.ndarray] = field(default_factory=dict)
    """The scene camera at each step that led to a decision."""
    demonstrated: list[np.ndarray] = field(default_factory=list)

    def add(self, observation: Mapping[str, Any], step: Step) -> None:
        self.images.setdefault(step.planned_at, observation["images"][self.camera])
        self.steps.append(step)
        if "action" in observation:
            self.demonstrated.append(observation["action"])

    def save(self, stem: Path) -> None:
        stem.parent.mkdir(parents=True, exist_ok=True)
        lines = (json.dumps(self._line(time)) + "\n" for time in range(len(self.steps)))
        stem.with_suffix(".jsonl").write_text("".join(lines))
        masks = np.stack([self.steps[time].masks for time in self.images])
        np.savez_compressed(
            stem.with_suffix(".npz"),
            format=FORMAT,
            planned_at=list(self.images),
            images=np.stack(list(self.images.values())),
            masks=(255 * masks).round().astype(np.uint8),
        )

    def _line(self, time: int) -> dict[str, Any]:
        step = self.steps[time]
        line = {
            "step": time,
            "planned_at": step.planned_at,
            "instruction": self.about["instruction"],
            "skill": step.skill,
            "skill_probs": step.skill_probs,
            "slots": step.slots,
            "slot_scores": step.slot_scores.tolist(),
            "action": step.action.tolist(),
        }
        if self.demonstrated:
            line["demonstrated_action"] = self.demonstrated[time].tolist()
        return line

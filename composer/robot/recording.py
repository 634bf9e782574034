"""The files of a robot's episode: its trace, and the frames from which it can be played again."""

import io
import json
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from pydantic import BaseModel, NonNegativeInt

from composer.data.images import decoded
from composer.runtime.agent import Agent
from composer.system import limits
from composer.system.atomic import replacing
from composer.system.errors import InputError
from composer.trace.trace import Intervention, Trace

CONDITIONS = "conditions.json"
EXACT: dict[str, Any] = {"format": "png", "compress_level": 1}
SMALL: dict[str, Any] = {"format": "jpeg", "quality": 90, "subsampling": 0}
ROUNDING = 0.01
"""On another device, an action may differ by this share of its column's half range."""
REMEDY = "Name the .jsonl file of a robot's episode, and keep its .zip beside it."


class Conditions(BaseModel, frozen=True):
    """What it takes to make the same decisions again."""

    policy: str
    overrides: list[str] = []
    seed: NonNegativeInt = 0
    episode: NonNegativeInt = 0
    refused: str = ""
    """Why the policy refused the observation after the last step, if it did."""


def write_recording(trace: Trace, conditions: Conditions, looks: Iterable[int], stem: Path) -> None:
    """Frames that decisions read are kept exactly. The others are only shown, so they are JPEG."""
    execution = trace.agent.policy.model.execution
    ages = range(max(execution.glance, execution.history - 1) + 1)
    read = {look - age * trace.action_repeat for look in (*looks, *trace.takeovers) for age in ages}
    trace.save(stem)
    with replacing(stem.with_suffix(".zip")) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(CONDITIONS, conditions.model_dump_json(indent=2))
        for time, moment in enumerate(trace.moments):
            for camera, image in moment.observation["images"].items():
                settings, content = EXACT if time in read else SMALL, io.BytesIO()
                Image.fromarray(image).save(content, **settings)
                archive.writestr(f"{time:06d}/{camera}.{settings['format']}", content.getvalue())


class Recording:
    def __init__(self, path: Path) -> None:
        """`path` is any of the episode's files."""
        self.path = path
        try:
            with zipfile.ZipFile(path.with_suffix(".zip")) as archive:
                for member in archive.infolist():
                    limits.require_within(member.file_size, limits.JSON_BYTES, "a file", "bytes")
                self.conditions = Conditions.model_validate_json(archive.read(CONDITIONS))
            with path.with_suffix(".jsonl").open(encoding="utf-8") as file:
                self.lines = [json.loads(line) for line in file]
            if not self.lines:
                raise ValueError("it has no steps")
        except (KeyError, OSError, ValueError, zipfile.BadZipFile) as error:
            raise InputError(f"'{path}' cannot be read ({error}). {REMEDY}") from error

    def overrides(self, typed: Iterable[str]) -> list[str]:
        """Those that the robot ran with, unless the same key is typed now."""
        both = (*self.conditions.overrides, *typed)
        return list({text.partition("=")[0]: text for text in both}.values())

    def play(self, agent: Agent, intervention: Intervention) -> Trace:
        """Shows the policy what the robot saw. Whatever it decides, the robot did what it did."""
        agent.reset(self.conditions.seed)
        refused = f", stopped ({self.conditions.refused})" * bool(self.conditions.refused)
        trace = Trace(agent, {"outcome": f"robot's episode{refused}"})
        with zipfile.ZipFile(self.path.with_suffix(".zip")) as archive:
            names = {name.rpartition(".")[0]: name for name in archive.namelist()}
            for time, line in enumerate(self.lines):
                try:
                    images = {
                        camera: decoded(archive.read(names[f"{time:06d}/{camera}"]))
                        for camera in agent.policy.spec.cameras
                    }
                    state, action = (np.array(line[key], np.float32) for key in ("state", "action"))
                    seen = {"images": images, "state": state, "instruction": line["instruction"]}
                    action = action.reshape(trace.act(seen, intervention).action.shape)
                except (KeyError, OSError, TypeError, ValueError, zipfile.BadZipFile) as error:
                    raise InputError(
                        f"Step {time} of '{self.path}' is damaged, or does not fit this policy "
                        f"({error}). The robot ran '{self.conditions.policy}'."
                    ) from error
                agent.executed(action)
        return trace

    def first_difference(self, trace: Trace) -> int | None:
        """The first step at which `trace` is not what happened on the robot."""
        allowed = ROUNDING * trace.agent.policy.action_normalizer.half_range.cpu().numpy()
        for time, (line, step) in enumerate(zip(self.lines, trace.steps, strict=True)):
            is_same_choice = (line.get("skill"), line.get("slots")) == (step.skill, step.slots)
            if not is_same_choice or (np.abs(step.action - line["action"]) > allowed).any():
                return time
        return None

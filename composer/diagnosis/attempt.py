"""The part of a saved trace that a diagnosis reads: the robot's attempt at its last instruction."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from composer.diagnosis.things import Thing, things_in
from composer.policy.spec import Spec
from composer.system.errors import InputError
from composer.trace.saved import SavedTrace
from composer.trace.trace import DEFAULT_FPS

MOST_LOOKS = 60
"""A longer attempt is judged on so many decisions, evenly spaced."""
NOTHING = np.zeros((0, 0, 0), np.uint8)
"""The image and the masks of a policy without a camera."""


@dataclass(frozen=True)
class Look:
    """One decision, in the first camera."""

    step: int
    image: np.ndarray
    masks: np.ndarray
    names: list[str]
    chosen: list[int]
    held: str

    @cached_property
    def things(self) -> list[Thing]:
        return things_in(self.image, self.masks / np.float32(255), self.names, self.chosen)


@dataclass(frozen=True)
class Attempt:
    start: int
    """The episode's step from which the attempt's own are counted."""
    instruction: str
    states: np.ndarray
    actions: np.ndarray
    fps: float
    looks: list[Look]

    def look_at(self, step: int) -> Look:
        """The last one up to this step."""
        return [self.looks[0], *(look for look in self.looks if look.step <= step)][-1]


def read_attempt(trace: SavedTrace, spec: Spec) -> Attempt:
    lines, decisions = trace.lines, trace.decisions
    instruction = lines[-1]["instruction"]
    start = max((n + 1 for n, s in enumerate(lines) if s["instruction"] != instruction), default=0)
    try:
        states, actions = (
            np.array([line[key] for line in lines[start:]], float).reshape(
                len(lines) - start, width
            )
            for key, width in (("state", spec.state), ("action", spec.action))
        )
    except (TypeError, ValueError) as error:
        raise InputError(f"'{trace.path}' is not of this policy: its columns differ.") from error
    own = [n for n, line in enumerate(decisions) if line["step"] >= start]
    own = own[:: -(-len(own) // MOST_LOOKS)]
    scenes = trace.scenes(own) if spec.cameras else [(NOTHING, NOTHING)] * len(own)
    looks = [
        Look(
            s["planned_at"] - start, *scene, s.get("slot_names", []), s["slots"], s.get("held", "")
        )
        for s, scene in zip((decisions[n] for n in own), scenes, strict=True)
    ]
    return Attempt(start, instruction, states, actions, lines[0].get("fps") or DEFAULT_FPS, looks)

"""The tests for each cause. They go from perception to motion, and the first that holds decides."""

from functools import partial
from typing import NamedTuple

import numpy as np

from composer.diagnosis.attempt import Attempt
from composer.diagnosis.digest import Digest
from composer.diagnosis.grasps import Closing, closings
from composer.diagnosis.likeness import Likeness, state_distances
from composer.diagnosis.objects import doubled, mistaken, mostly, swapped, unseen
from composer.diagnosis.things import Thing, asked_for
from composer.policy.spec import Spec
from composer.runtime.guard import NOTHING_FITS

UNFAMILIAR, NOT_SEEN, ANOTHER = "unfamiliar scene", "object not seen", "another object chosen"
GRASP, STALLED, UNKNOWN = "grasp missed or slipped", "stalled or circling", "unknown"

NEIGHBOURS = 5
"""So many demonstrated closings, at the nearest states, say whether a closing should catch."""
SAME_STATE, NEARLY_ALWAYS = 0.1, 0.7
"""The robot is stuck if it is within this share of each column's range of where it has been
before, for this share of the time."""


class Finding(NamedTuple):
    cause: str
    step: int
    evidence: str


class Rules:
    def __init__(self, spec: Spec, digest: Digest | None) -> None:
        """Without a digest, only a refusal and a stall can be told."""
        self.spec, self.digest = spec, digest
        self.likeness = Likeness(digest, spec) if digest else None

    def cause_of(self, attempt: Attempt, refused: str = "") -> Finding:
        last = len(attempt.states) - 1
        if refused:
            return Finding(UNFAMILIAR, last, f"The policy refused what came next. {refused}")
        tests = [self._unfamiliar, self._objects, self._grasp] if self.digest else []
        findings = (test(attempt) for test in [*tests, self._stalled])
        unknown = Finding(UNKNOWN, last, "It was still under way when the episode ended.")
        return next(filter(None, findings), unknown)

    def _unfamiliar(self, attempt: Attempt) -> Finding | None:
        assert self.likeness
        how = self.likeness.strangeness(attempt.looks[0].image)
        return Finding(UNFAMILIAR, 0, how) if how else None

    def _objects(self, attempt: Attempt) -> Finding | None:
        assert self.digest
        looks, wanted = attempt.looks, asked_for(attempt.instruction, self.digest.meanings)
        catches = [grasp.start for grasp in self._grasps(attempt) if grasp.caught]
        # The hand hides the first object once it gets there, so only the way to it is judged.
        usual_length = np.median([shown.views[-1].step for shown in self.digest.demonstrations])
        arrival = min([usual_length, *catches])
        approach = [looks[0], *(look for look in looks[1:] if look.step <= arrival)]
        if all(look.held == NOTHING_FITS for look in approach):
            return Finding(NOT_SEEN, 0, f"The robot was held still: {NOTHING_FITS}.")
        judged = [(thing, looks if n else approach) for n, thing in enumerate(wanted)]
        faults = [(NOT_SEEN, mostly(own, partial(unseen, thing))) for thing, own in judged]
        faults += [(ANOTHER, mostly(own, partial(mistaken, t, wanted))) for t, own in judged]
        if wanted and self._lacks_a_word(attempt, wanted):
            faults.append((ANOTHER, mostly(approach, partial(doubled, wanted[0]))))
        # Where all instructions are the same, nothing tells which word means which object.
        if len(wanted) > 1 and catches and self.spec.bounds.only_instruction is None:
            carrying = [look for look in looks if look.step >= attempt.look_at(catches[0]).step]
            faults.append((ANOTHER, swapped(wanted[0], wanted[1], carrying)))
        findings = (Finding(cause, *fault) for cause, fault in faults if fault)
        return min(findings, key=lambda finding: finding.step, default=None)

    def _lacks_a_word(self, attempt: Attempt, wanted: list[Thing]) -> bool:
        """Whether demonstrations with such an instruction concern a further object."""
        assert self.digest and self.likeness
        image = attempt.looks[0].image
        shown, _ = self.likeness.nearest(attempt.instruction, attempt.states[0], image)
        return len(asked_for(shown.instruction, self.digest.meanings)) > len(wanted)

    def _grasp(self, attempt: Attempt) -> Finding | None:
        grasps = self._grasps(attempt)
        failed = [grasp for grasp in grasps if grasp.emptied is not None]
        if not failed or (len(failed) == 1 and grasps[-1].emptied is None):
            return None
        first, count = failed[0], f"{len(failed)} of {len(grasps)} grasps ended empty."
        if first.caught and first.emptied:
            return Finding(GRASP, first.emptied, f"The object slipped from the fingers. {count}")
        return Finding(GRASP, first.start, f"The fingers closed on nothing. {count}")

    def _grasps(self, attempt: Attempt) -> list[Closing]:
        """The closings at states where demonstrations close to catch something, and not to push."""
        assert self.digest
        grasps = []
        for number, gripper in enumerate(self.digest.grippers):
            shown = [grasp for grasp in self.digest.grasps if grasp.gripper == number]
            if not shown:
                continue
            states, caught = np.array([g.state for g in shown]), np.array([g.caught for g in shown])
            for closing in closings(gripper, attempt.states, attempt.actions, attempt.fps):
                distances = state_distances(self.spec, attempt.states[[closing.start]], states)[0]
                if caught[distances.argsort()[:NEIGHBOURS]].mean() > 0.5:
                    grasps.append(closing)
        return sorted(grasps, key=lambda closing: closing.start)

    def _stalled(self, attempt: Attempt) -> Finding | None:
        stride = max(1, len(attempt.states) // 600)
        states, second = attempt.states[::stride], max(1, round(attempt.fps / stride))
        grippers = self.digest.grippers if self.digest else []
        # Opening and closing gets the robot nowhere.
        states = states * ~np.isin(range(self.spec.state), [n for g in grippers for n in g.echoes])
        distances = state_distances(self.spec, states, states)
        is_old = np.tril(distances < SAME_STATE, -second).sum(1) > 0
        late = len(states) * 2 // 3
        if not states.size or is_old[late:].mean() < NEARLY_ALWAYS:
            return None
        from_here = np.cumsum(is_old[::-1])[::-1] / np.arange(len(states), 0, -1)
        step = stride * max(0, int((is_old & (from_here >= NEARLY_ALWAYS)).argmax()) - second)
        if held := attempt.looks[-1].held:
            return Finding(STALLED, step, f"The robot was held still: {held}.")
        if distances[-1, late:].max() < SAME_STATE:
            return Finding(STALLED, step, "The robot came to a stop, and stayed there.")
        return Finding(STALLED, step, "The robot kept coming back to where it had been.")

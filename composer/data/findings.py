"""Says which episodes a dataset's faults lie in, and which episodes can be trained on."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from composer.data.dataset import Span
from composer.data.screening import Fault
from composer.system.console import console
from composer.system.errors import InputError

Handling = Literal["refuse", "skip"]

SHOWN = 5
"""How many faults a refusal lists."""


class Finding(NamedTuple):
    """A fault, and an episode that it lies in."""

    span: Span
    fault: Fault

    @property
    def frames(self) -> range:
        """The faulty frames, counted from the episode's start."""
        ids, fault = self.span.ids, self.fault
        return range(max(fault.first - ids.start, 0), min(fault.last + 1 - ids.start, len(ids)))

    def __str__(self) -> str:
        first, last = self.frames[0], self.frames[-1]
        frames = f"frame {first}" if first == last else f"frames {first} to {last}"
        return f"{self.fault.file}: episode {self.span.number}, {frames}: {self.fault.problem}."


def findings(spans: Sequence[Span], faults: Sequence[Fault]) -> Iterator[Finding]:
    starts, stops = np.array([(span.ids.start, span.ids.stop) for span in spans]).reshape(-1, 2).T
    for fault in faults:
        for index in np.flatnonzero((starts <= fault.last) & (fault.first < stops)).tolist():
            yield Finding(spans[index], fault)


def sound(spans: Sequence[Span], faults: Sequence[Fault], handling: Handling) -> list[Span]:
    """The episodes without a harmful fault. Any other is refused, or skipped with a warning."""
    found = list(findings(spans, [fault for fault in faults if fault.harmful]))
    bad = {finding.span for finding in found}
    if not bad:
        return list(spans)
    listed = "\n".join(map(str, found[:SHOWN]))
    if len(found) > SHOWN:
        listed += f"\nThere are {len(found) - SHOWN} more, which composer.check lists."
    if handling == "skip" and len(bad) < len(spans):
        console.print(f"Warning: {len(bad)} of {len(spans)} episodes are left out.\n{listed}")
        return [span for span in spans if span not in bad]
    remedy = "Mend the data"
    if len(bad) < len(spans):
        remedy += f", or leave out {len(bad)} of {len(spans)} episodes with data.faults=skip"
    if all(finding.fault.of_camera for finding in found):
        remedy += ". To do without a camera, name the others in data.cameras"
        remedy += "; if it is meant to be so, set data.judge_cameras=false"
    raise InputError(f"{listed}\n{remedy}.")

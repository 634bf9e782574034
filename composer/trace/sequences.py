"""Each task's usual sequence of skills."""

from collections import Counter, defaultdict
from difflib import SequenceMatcher
from itertools import groupby
from typing import NamedTuple

from composer.trace.saved import SavedTrace

Skills = tuple[str, ...]
COMPARED = 20
"""Only this many of a task's commonest sequences are compared, since each pair costs time."""


class Usual(NamedTuple):
    skills: Skills
    exactly: int
    """The episodes that had just this sequence."""
    among: int
    are_successes: bool


class Sequences:
    def __init__(self) -> None:
        self.all: defaultdict[str, Counter[Skills]] = defaultdict(Counter)
        self.successful: defaultdict[str, Counter[Skills]] = defaultdict(Counter)

    def add(self, trace: SavedTrace) -> None:
        for task, is_success, lines in trace.attempts:
            skills = tuple(skill for skill, _ in groupby(line["skill"] for line in lines))
            self.all[task][skills] += 1
            if is_success:
                self.successful[task][skills] += 1

    def usual(self) -> dict[str, Usual]:
        """For each task, the sequence most like those of its successes, or else of all episodes.

        The commonest would be an arbitrary one wherever no two episodes are quite the same.
        """
        usual = {}
        for task, everything in self.all.items():
            counts = self.successful.get(task, everything)
            skills = _medoid(dict(counts.most_common(COMPARED)))
            usual[task] = Usual(skills, counts[skills], counts.total(), task in self.successful)
        return usual


def _medoid(counts: dict[Skills, int]) -> Skills:
    def likeness(skills: Skills) -> float:
        return sum(n * SequenceMatcher(None, skills, other).ratio() for other, n in counts.items())

    return max(counts, key=likeness)

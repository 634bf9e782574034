"""Finds the few motions of one or two columns that best cover the demonstrations."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from composer.training.sampled_motions import Named, direction
from skills.motions import STILL

MOST_SKILLS, CANDIDATES = 12, 256
LEAST_GAIN = 0.005
"""A further skill must raise the mean cosine between a motion and its skill by this much."""
PAIR = 0.64
"""The weight of each of two columns. They beat one if the slower has 56% of the faster's pace."""

Terms = tuple[tuple[int, float], ...]


def column_skills(
    motion: np.ndarray, scales: np.ndarray, names: Sequence[str], rival: np.ndarray
) -> Named:
    """`scales` bring each column's brisk pace to 1, and are 0 for those to leave out.

    `rival` is the strength with which each motion already shows a gripper's skill.
    """
    paced = motion * scales
    if not (moves := np.abs(paced).max(1) >= STILL).any():
        return {}
    paced, sizes = paced[moves], np.linalg.norm(paced[moves], axis=1)
    candidates = _candidates(paced)
    fits = np.stack([sum(w * paced[:, c] for c, w in terms) / sizes for terms in candidates])
    chosen = [candidates[n] for n in _best_cover(fits, rival[moves] / sizes)]
    skills = Named()
    for terms in sorted(chosen, key=lambda terms: (len(terms), terms)):
        name = " and ".join(f"{names[c]} {'up' if weight > 0 else 'down'}" for c, weight in terms)
        skills[name] = direction({column: weight * scales[column] for column, weight in terms})
    return skills


def _best_cover(fits: np.ndarray, floor: np.ndarray) -> list[int]:
    """Greedily, the rows of candidates x motions that most raise each motion's best fit."""

    def gains(over: list[int], rows: int | slice = slice(None)) -> np.ndarray:
        return (fits[rows] - np.vstack([floor, fits[over]]).max(0)).clip(min=0).mean(-1)

    chosen: list[int] = []
    while len(chosen) < MOST_SKILLS and (gain := gains(chosen)).max() >= LEAST_GAIN:
        chosen.append(int(gain.argmax()))
        # An early choice may have become needless. The lower bar makes each round a net gain.
        for row in list(chosen):
            if gains([other for other in chosen if other != row], row) < LEAST_GAIN / MOST_SKILLS:
                chosen.remove(row)
    return chosen


def _candidates(paced: np.ndarray) -> list[Terms]:
    """The commonest among each motion's fastest column, and its two fastest."""
    seen: Counter[Terms] = Counter()
    fastest = np.argsort(-np.abs(paced), axis=1, kind="stable")[:, :2]
    for row, columns in zip(np.sign(paced).tolist(), fastest.tolist(), strict=True):
        seen[((columns[0], row[columns[0]]),)] += 1
        if len(columns) == 2 and row[columns[1]]:
            seen[tuple((column, PAIR * row[column]) for column in sorted(columns))] += 1
    return [terms for terms, _ in seen.most_common(CANDIDATES)]

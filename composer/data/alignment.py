"""Brings a dataset into line with the one it is mixed into, or refuses it if that is uncertain."""

import math
from collections.abc import Sequence

import numpy as np

from composer.data.columns import NOISY, SMOOTH, is_constant, roughness, sampled_vectors
from composer.data.converted import Conversion, Converted
from composer.data.dataset import KINDS, SAME_RATE, Dataset, Kind
from composer.recipe.data import Mixed
from composer.system.errors import InputError

OTHER_UNIT, OTHER_UNIT_ALONE = 8, 30
"""Columns are in another unit if their values and their steps are both this many times larger or
smaller. The second holds where under a third of them differ, as they also do between tasks."""
SAME_UNIT = 3
"""Where some columns are converted, the others may differ by no more than this factor."""
AGREEMENT = 0.1
"""After a conversion, both ends of a column's range agree within this share of its size."""
FOLLOWS = 0.6
"""A position target's mean distance from the next state is under this share of its own standard
deviation. That leaves room for a gripper that stops at an object. Velocities come to 1 or more."""
UNITS = {
    180 / math.pi: "radians to degrees",
    math.pi / 180: "degrees to radians",
    1000: "metres to millimetres",
    0.001: "millimetres to metres",
    100: "a factor of 100",
    0.01: "a factor of 0.01",
}

Episodes = list[np.ndarray]


class Unlike(Exception):
    """Says how the further dataset differs, and what to do."""


def aligned(other: Dataset, first: Dataset, settings: Mixed, action_offset: int) -> Dataset:
    """`other`, with the column order, the units and the frame rate of `first`."""
    try:
        return _aligned(other, first, settings, action_offset)
    except Unlike as reason:
        raise InputError(f"'{other.root}' cannot be mixed with '{first.root}': {reason}") from None


def _aligned(other: Dataset, first: Dataset, settings: Mixed, action_offset: int) -> Dataset:
    own, wanted = sampled_vectors(other), sampled_vectors(first)
    # One simulator has one set of units, so there a lone column's size only tells of the task.
    alone = math.inf if other.simulator and other.simulator == first.simulator else OTHER_UNIT_ALONE
    conversions, notes = {}, []
    for kind in KINDS:
        width, needed = (part.example()[kind].size for part in (other, first))
        if width != needed:
            raise Unlike(f"its {kind} has {width} columns, not {needed}.")
        order = _order(getattr(other, f"{kind}_names"), getattr(first, f"{kind}_names"), width)
        if order != sorted(order):
            notes.append(f"its {kind} columns are put in the same order, by their names")
        if stated := getattr(settings, f"{kind}_scale"):
            if len(stated) not in (1, width):
                raise Unlike(f"{kind}_scale needs 1 or {width} factors, and has {len(stated)}.")
            scale = np.broadcast_to(stated, width)[order]
        else:
            ordered = [values[:, order] for values in own[kind]]
            scale = (
                _scale(kind, ordered, wanted[kind], alone)
                if ordered and wanted[kind]
                else np.ones(width)
            )
            for factor in sorted(set(scale.tolist()) - {1}):
                columns = np.flatnonzero(scale == factor).tolist()
                notes.append(f"its {kind} columns {columns} are converted ({UNITS[factor]})")
        conversions[kind] = Conversion(order, scale.tolist())
        own[kind] = [conversions[kind].apply(values) for values in own[kind]]
    stride = _stride(other, first, not action_offset and _are_targets(own["action"], own["state"]))
    if stride > 1:
        notes.append(f"1 frame in {stride} is used, for {first.fps:g} frames a second")
    elif (other.fps is None) != (first.fps is None):
        notes.append("only one of the two states its frame rate, so the rates are taken as equal")
    converted = Converted(other, conversions, stride)
    if not converted.spans:
        raise Unlike(f"none of its episodes is as long as {stride} frames.")
    converted.notes = [f"To mix in '{other.root}', {note}." for note in notes]
    return converted


def _order(names: Sequence[str], wanted: Sequence[str], width: int) -> list[int]:
    """For each wanted column, where it is. Only the same names in another order say that."""
    if len(set(names)) == width and set(names) == set(wanted):
        return [names.index(name) for name in wanted]
    return list(range(width))


def _scale(kind: Kind, own: Episodes, wanted: Episodes, alone: float) -> np.ndarray:
    """The factor that brings each column into the wanted unit. See `OTHER_UNIT` for `alone`."""
    scale = np.ones(width := own[0].shape[1])
    ends, wanted_ends = (
        np.quantile(np.concatenate(e), [0.01, 0.99], axis=0) for e in (own, wanted)
    )
    size, wanted_size = np.abs(ends).max(0), np.abs(wanted_ends).max(0)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio, step_ratio = wanted_size / size, _typical_step(wanted) / _typical_step(own)
        inverses = 1 / ratio, 1 / step_ratio
    # A joint that rests in one dataset and moves in the other says nothing about units.
    rests = (
        np.where(ratio > 1, *_rests(own, wanted)) | is_constant(*ends) | is_constant(*wanted_ends)
    )
    apart = np.where(ratio > 1, np.minimum(ratio, step_ratio), np.minimum(*inverses))
    differs = ~rests & (apart > OTHER_UNIT)
    if 3 * max(differs[ratio > 1].sum(), differs[ratio < 1].sum()) < width:
        differs &= apart > alone
    if not differs.any():
        return scale
    for column in np.flatnonzero((ratio > SAME_UNIT) | (ratio < 1 / SAME_UNIT)).tolist():
        errors = {f: np.abs(f * ends[:, column] - wanted_ends[:, column]).max() for f in UNITS}
        scale[column] = factor = min(errors, key=errors.__getitem__)
        if errors[factor] > AGREEMENT * wanted_size[column]:
            shown = int(differs.argmax())
            (low, high), (wanted_low, wanted_high) = ends[:, shown], wanted_ends[:, shown]
            raise Unlike(
                f"its {kind} seems to be in other units. Column {shown} runs from {low:.4g} to "
                f"{high:.4g}, against {wanted_low:.4g} to {wanted_high:.4g}. State the factors in "
                f"data.mix, as in {{root: PATH, {kind}_scale: [57.296]}} for radians to degrees, "
                "or [1] if the units are the same."
            )
    return scale


def _rests(own: Episodes, wanted: Episodes) -> tuple[np.ndarray, np.ndarray]:
    """For each of the two, the columns that are only noise there and a motion in the other."""
    first, second = roughness(own), roughness(wanted)
    return (first > NOISY) & (second < SMOOTH), (second > NOISY) & (first < SMOOTH)


def _typical_step(episodes: Episodes) -> np.ndarray:
    """Each column's median change, where it changes. A median ignores an angle's wraps."""
    steps = np.abs(np.concatenate([np.diff(values, axis=0) for values in episodes]))
    return np.array([np.median(column[column > 0]) if column.any() else 0 for column in steps.T])


def _are_targets(actions: Episodes, states: Episodes) -> bool:
    """Whether every action column is a position that the same column of the state follows."""
    if not actions or actions[0].shape[1] > states[0].shape[1]:
        return False
    targets = np.concatenate([values[:-1] for values in actions])
    reached = np.concatenate([values[1:, : targets.shape[1]] for values in states])
    is_near = np.abs(targets - reached).mean(0) < FOLLOWS * targets.std(0)
    moves = ~is_constant(targets.min(0), targets.max(0))
    return bool(moves.any() and is_near[moves].all())


def _stride(other: Dataset, first: Dataset, can_skip: bool) -> int:
    """How many of its frames make one of the first dataset's."""
    if other.action_repeat != first.action_repeat:
        raise Unlike(f"its actions last {other.action_repeat} steps, not {first.action_repeat}.")
    if other.fps is None or first.fps is None:
        return 1
    stride = max(1, round(ratio := other.fps / first.fps))
    rates = f"it has {other.fps:g} frames a second, not {first.fps:g}."
    if abs(ratio / stride - 1) > SAME_RATE:
        raise Unlike(
            f"{rates} Frames can be skipped but not made up, so data.root must be the slowest "
            "dataset, and each other rate a multiple of its own."
        )
    if stride > 1 and not can_skip:
        raise Unlike(
            f"{rates} Frames are skipped only where the actions are positions that the state "
            "follows, with no data.action_offset. Record or convert the data at one rate."
        )
    return stride

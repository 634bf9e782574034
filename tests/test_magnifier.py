"""`execution.magnify` enlarges only small misses of an object's usual final position."""

from types import SimpleNamespace

import pytest
import torch

from perception.extractors.colour.readout import COLOUR
from perception.magnifier import Magnifier
from perception.slots import CENTRE, SIZE
from perception.tracking import Tracker


def slot(x, colour):
    values = torch.zeros(9)
    values[CENTRE.start], values[SIZE], values[COLOUR] = x, 1, colour
    return values


@pytest.fixture
def magnifier():
    """A dark object always ends near 0.5, and a light one anywhere. They come in either order."""
    frames = [
        torch.stack([slot(0.5 + 0.02 * (-1) ** n, -1), slot(n / 20 - 0.5, 1)]).roll(n // 2, 0)
        for n in range(20)
    ]
    parts = {"extractor": SimpleNamespace(pose=[0, 1]), "tracker": Tracker([*range(9)[COLOUR]])}
    fitted = Magnifier(SimpleNamespace(count=2, slot_width=9, **parts))
    fitted.fit(torch.stack(frames))
    return fitted


def test_a_near_miss_looks_larger_and_a_far_one_does_not(magnifier):
    slots = torch.stack([slot(x, -1) for x in (0.5, 0.502, 0.498, 0.9)])[None]
    shown = magnifier(slots, factor=2)
    assert shown[0, :, 0].tolist() == pytest.approx([0.5, 0.504, 0.496, 0.9], abs=1e-4)
    assert torch.equal(shown[..., 2:], slots[..., 2:])


def test_an_object_that_ends_anywhere_and_an_empty_slot_are_left_alone(magnifier):
    slots = torch.stack([slot(0.05, 1), torch.zeros(9)])[None]
    assert torch.equal(magnifier(slots, factor=2), slots)


def test_another_object_that_passes_there_is_left_alone(magnifier):
    slots = slot(0.505, 1)[None, None]
    assert torch.equal(magnifier(slots, factor=2), slots)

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
def endings():
    """A dark thing always ends near 0.5, and a light one anywhere. They come in either order."""
    frames = [
        torch.stack([slot(0.5 + 0.02 * (-1) ** n, -1), slot(n / 20 - 0.5, 1)]).roll(n // 2, 0)
        for n in range(20)
    ]
    fitted = Magnifier(slots=2, width=9, pose=[0, 1], tracker=Tracker([*range(9)[COLOUR]]))
    fitted.fit(torch.stack(frames))
    return fitted


def test_a_near_miss_looks_larger_and_a_far_one_does_not(endings):
    slots = torch.stack([slot(x, -1) for x in (0.5, 0.502, 0.498, 0.9)])[None]
    shown = endings(slots, factor=2)
    assert shown[0, :, 0].tolist() == pytest.approx([0.5, 0.504, 0.496, 0.9], abs=1e-4)
    assert torch.equal(shown[..., 2:], slots[..., 2:])


def test_a_thing_that_ends_anywhere_and_an_empty_place_are_left_alone(endings):
    slots = torch.stack([slot(0.05, 1), torch.zeros(9)])[None]
    assert torch.equal(endings(slots, factor=2), slots)


def test_another_thing_that_passes_the_place_is_left_alone(endings):
    slots = slot(0.505, 1)[None, None]
    assert torch.equal(endings(slots, factor=2), slots)

"""`router.endings` and `execution.magnify` concern only objects with a usual final position."""

from types import SimpleNamespace

import pytest
import torch

from perception.endings import Endings
from perception.extractors.colour.readout import COLOUR
from perception.slots import CENTRE, SIZE
from perception.tracking import Tracker


def slot(x, colour):
    values = torch.zeros(9)
    values[CENTRE.start], values[SIZE], values[COLOUR] = x, 1, colour
    return values


@pytest.fixture
def endings():
    """A dark object always ends near 0.5, and a light one anywhere. They come in either order."""
    frames = [
        torch.stack([slot(0.5 + 0.02 * (-1) ** n, -1), slot(n / 20 - 0.5, 1)]).roll(n // 2, 0)
        for n in range(20)
    ]
    parts = {"extractor": SimpleNamespace(pose=[0, 1]), "tracker": Tracker([*range(9)[COLOUR]])}
    fitted = Endings(SimpleNamespace(count=2, slot_width=9, **parts))
    fitted.fit(torch.stack(frames))
    return fitted


def test_a_near_miss_looks_larger_and_a_far_one_does_not(endings):
    slots = torch.stack([slot(x, -1) for x in (0.5, 0.502, 0.498, 0.9)])[None]
    shown = endings.magnified(slots, factor=2)
    assert shown[0, :, 0].tolist() == pytest.approx([0.5, 0.504, 0.496, 0.9], abs=1e-4)
    assert torch.equal(shown[..., 2:], slots[..., 2:])


def test_an_object_that_ends_anywhere_and_an_empty_slot_are_left_alone(endings):
    slots = torch.stack([slot(0.05, 1), torch.zeros(9)])[None]
    assert torch.equal(endings.magnified(slots, factor=2), slots)


def test_another_object_that_passes_there_is_left_alone(endings):
    slots = slot(0.505, 1)[None, None]
    assert torch.equal(endings.magnified(slots, factor=2), slots)


def test_the_way_to_go_leads_to_a_given_ending_or_else_to_the_usual_one(endings):
    slots = torch.stack([slot(0.49, -1), slot(0.1, 1), torch.zeros(9)])[None]
    own = torch.stack([slot(0.3, 1), slot(0.48, -1)])[None]
    usual, given = (endings.remaining(slots, last)[0] for last in (None, own))
    assert usual[0, 0] > 0.1 and abs(given[0, 0] + usual[0, 0]) < 1e-4
    assert not usual[1:].any() and not given[1:].any()


def test_an_object_that_is_hidden_at_the_end_gets_its_usual_ending(endings):
    slots, hidden = slot(0.45, -1)[None, None], torch.stack([slot(0.3, 1), torch.zeros(9)])[None]
    assert torch.equal(endings.remaining(slots, hidden), endings.remaining(slots, None))

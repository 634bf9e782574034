"""Tests whether the policy saw, chose and took the objects that its instruction asks for."""

from collections.abc import Callable, Sequence
from math import dist

from composer.diagnosis.attempt import Look
from composer.diagnosis.things import Thing

Fault = tuple[int, str]
"""A step, and what was wrong from then on."""


def mostly(looks: Sequence[Look], test: Callable[[Look], str]) -> Fault | None:
    """The first look in which `test` finds a fault, if it finds one in most."""
    found = [(look.step, fault) for look in looks if (fault := test(look))]
    if 2 * len(found) <= len(looks):
        return None
    return found[0][0], f"{found[0][1]}, in {len(found)} of {len(looks)} decisions."


def unseen(thing: Thing, look: Look) -> str:
    """If the selector found nothing to choose, a likeness counts only under the usual name."""
    names = [other.name for other in look.things if thing.is_like(other)]
    is_seen = bool(names) if look.chosen else thing.name in names
    return "" if is_seen else f"No slot showed {_called(thing)}"


def mistaken(thing: Thing, wanted: list[Thing], look: Look) -> str:
    """Each wanted object accounts for one chosen slot. One that is left over is a mistake."""
    chosen = [other for other in look.things if other.is_chosen]
    if any(map(thing.is_like, chosen)):
        return ""
    for other in wanted:
        if own := next(filter(other.is_like, chosen), None):
            chosen.remove(own)
    return f"It chose {_called(chosen[0])} and not {_called(thing)}" if chosen else ""


def doubled(thing: Thing, look: Look) -> str:
    alike = sum(thing.is_like(other) for other in look.things if other.is_chosen)
    return f"It chose a second object that looks like {_called(thing)}" if alike > 1 else ""


def swapped(first: Thing, second: Thing, carrying: Sequence[Look]) -> Fault | None:
    """Whether `second` is the one that moves. `carrying` begins with the look before a grasp."""
    own, other = (_leaves_at(thing, carrying) for thing in (first, second))
    if other is None or (own is not None and own <= other):
        return None
    return carrying[0].step, f"It took {_called(second)} and not {_called(first)}."


def _leaves_at(thing: Thing, looks: Sequence[Look]) -> int | None:
    """The step at which it is first seen more than its own width from where it lay."""
    places = [
        (look.step, alike[0].centre)
        for look in looks
        if len(alike := [t for t in look.things if t.is_chosen and thing.is_like(t)]) == 1
    ]
    return next((step for step, at in places if dist(at, places[0][1]) > thing.area**0.5), None)


def _called(thing: Thing) -> str:
    colour = "#" + bytes(round(level) for level in thing.colour).hex()
    return f"the {thing.name}" if thing.name else f"the object of colour {colour}"

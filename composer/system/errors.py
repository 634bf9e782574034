"""The error for faults that the user can mend."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Says where the fault is and what to do. Commands print it and exit with status 2."""


def suggest(word: str, known: Iterable[str]) -> str:
    """Names the likely intended word, or else all the choices."""
    choices = list(known)
    close = get_close_matches(word, choices, n=1)
    return f"Did you mean '{close[0]}'?" if close else f"Choose from: {', '.join(choices)}."

"""Finds the slots that `drop_slots` means, by their numbers or by their names."""

from collections.abc import Collection, Iterable, Sequence

from composer.system.errors import InputError

SlotKey = int | str
"""A slot's number, or a name, which stands for every slot that bears it."""


def slot_keys(given: Iterable[SlotKey]) -> frozenset[SlotKey]:
    """Digits are a number, as on the command line. One text is one key."""
    keys = [given] if isinstance(given, str) else given
    return frozenset(
        key if isinstance(key, str) and not key.removeprefix("-").isdecimal() else int(key)
        for key in keys
    )


def require_slots(keys: Collection[SlotKey], count: int, names: Sequence[str]) -> None:
    """Raises unless each key is one of a policy's `count` slots, or one of its `names`."""
    if unknown := [key for key in keys if not isinstance(key, str) and key not in range(count)]:
        raise InputError(
            f"Slot {min(unknown)} cannot be dropped: this policy has {count} slots, counted from 0."
        )
    require_names(keys, names if count else (), "by this policy")


def require_names(keys: Collection[SlotKey], names: Collection[str], where: str) -> None:
    """Raises, with the names on offer, if a key is a name and none of those."""
    if unknown := [key for key in keys if isinstance(key, str) and key not in names]:
        listed = ", ".join(sorted(names))
        remedy = f"Give its number, or one of: {listed}" if names else "Give the slot's number"
        raise InputError(f"No slot is named '{min(unknown)}' {where}. {remedy}.")


def numbers_of(keys: Collection[SlotKey], slot_names: Sequence[str]) -> tuple[int, ...]:
    """The slots that the keys mean, in a frame whose slots have these names."""
    return tuple(slot for slot, name in enumerate(slot_names) if slot in keys or name in keys)

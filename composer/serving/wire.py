"""openpi's messages: msgpack maps, in which an array is a map of its bytes, type and shape."""

import re
from itertools import count
from typing import Any

import msgpack
import numpy as np

MOST_ITEMS = 4096
"""In one list or map, and of those. Otherwise a short message could unpack into gigabytes."""


def pack(message: dict[str, Any]) -> bytes:
    return msgpack.packb(message, default=_from_array)


def unpack(message: bytes | str) -> dict[str, Any]:
    """Raises a ValueError for anything but a map of plain values and arrays of numbers."""
    if isinstance(message, str):
        raise ValueError("A message must be binary msgpack, not text.")
    containers = count(1)

    def counted(container: Any) -> Any:
        if next(containers) > MOST_ITEMS:
            raise ValueError("it has too many lists and maps. Send images as arrays")
        return _to_array(container) if isinstance(container, dict) else container

    try:
        limits = {"max_array_len": MOST_ITEMS, "max_map_len": MOST_ITEMS}
        content = msgpack.unpackb(message, object_hook=counted, list_hook=counted, **limits)
    except (KeyError, OverflowError, TypeError, ValueError, msgpack.UnpackException) as error:
        raise ValueError(f"The message is not msgpack as openpi writes it ({error!r}).") from error
    if not isinstance(content, dict):
        raise ValueError(f"A message must be a map, not {type(content).__name__}.")
    return content


def _from_array(array: np.ndarray) -> dict[bytes, Any]:
    parts = {b"data": array.tobytes(), b"dtype": array.dtype.str, b"shape": array.shape}
    return {b"__ndarray__": True, **parts}


def _to_array(content: dict[Any, Any]) -> Any:
    if b"__npgeneric__" in content:
        return content[b"data"]
    if b"__ndarray__" not in content:
        return content
    if not re.fullmatch(r"[<>|][biuf][1248]", dtype := content[b"dtype"]):
        raise ValueError(f"an array must hold numbers, not {dtype!r:.40}")
    return np.frombuffer(content[b"data"], dtype).reshape(content[b"shape"])

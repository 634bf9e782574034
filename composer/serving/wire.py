"""openpi's messages: msgpack maps, in which an array is a map of its bytes, type and shape."""

from typing import Any

import msgpack
import numpy as np

MOST_ITEMS = 4096
"""In one list or map. Without a limit, a short message could unpack into gigabytes."""


def pack(message: dict[str, Any]) -> bytes:
    return msgpack.packb(message, default=_from_array)


def unpack(message: bytes | str) -> dict[str, Any]:
    """Raises a ValueError for anything but a map of plain values and arrays of numbers."""
    if isinstance(message, str):
        raise ValueError("A message must be binary msgpack, not text.")
    try:
        content = msgpack.unpackb(
            message, object_hook=_to_array, max_array_len=MOST_ITEMS, max_map_len=MOST_ITEMS
        )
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
    name = content[b"dtype"]
    if not isinstance(name, str) or len(name) > 16 or (dtype := np.dtype(name)).kind not in "biuf":
        raise ValueError(f"an array must hold numbers, not {name!r:.40}")
    return np.frombuffer(content[b"data"], dtype).reshape(content[b"shape"])

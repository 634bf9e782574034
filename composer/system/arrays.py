"""Writes `.npz` files quickly, and without holding a large array in memory."""

import math
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class ByteRows(NamedTuple):
    """A uint8 array that is produced one row at a time."""

    shape: tuple[int, ...]
    rows: Iterable[np.ndarray]


def write_arrays(path: Path, deflate: bool = True, /, **arrays: ArrayLike | ByteRows) -> None:
    """Like `np.savez_compressed`, whose fixed compression level takes several times as long."""
    method = zipfile.ZIP_DEFLATED if deflate else zipfile.ZIP_STORED
    with zipfile.ZipFile(path, "w", method, compresslevel=1) as file:
        for key, array in arrays.items():
            shape = array.shape if isinstance(array, ByteRows) else np.shape(array)
            with file.open(f"{key}.npy", "w", force_zip64=math.prod(shape) > 2**28) as member:
                if isinstance(array, ByteRows):
                    header = {"descr": "|u1", "fortran_order": False, "shape": shape}
                    np.lib.format.write_array_header_1_0(member, header)
                    member.writelines(row.tobytes() for row in array.rows)
                else:
                    np.save(member, array)

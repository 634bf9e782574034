"""Writes `.npz` files quickly."""

import zipfile
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike


def write_arrays(path: Path, deflate: bool = True, /, **arrays: ArrayLike) -> None:
    """np.savez_compressed has no level to set, and its own takes several times as long."""
    method = zipfile.ZIP_DEFLATED if deflate else zipfile.ZIP_STORED
    with zipfile.ZipFile(path, "w", method, compresslevel=1) as file:
        for key, array in arrays.items():
            with file.open(f"{key}.npy", "w", force_zip64=np.size(array) > 2**28) as member:
                np.save(member, array)

"""Writes `.npz` files quickly."""

import zipfile
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike


def write_arrays(path: Path, **arrays: ArrayLike) -> None:
    """np.savez_compressed has no level to set, and its own takes several times as long."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file:
        for key, array in arrays.items():
            with file.open(f"{key}.npy", "w", force_zip64=np.size(array) > 2**28) as member:
                np.save(member, array)

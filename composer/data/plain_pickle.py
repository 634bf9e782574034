"""Reads pickled `.npy` files without letting them run code."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from composer.system.errors import InputError

PLAIN = {
    ("numpy", "ndarray"),
    ("numpy", "dtype"),
    ("numpy._core.multiarray", "_reconstruct"),
    ("numpy._core.multiarray", "scalar"),
    ("_codecs", "encode"),
}


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core.", "numpy._core.")  # As NumPy 1 spelled it.
        if (module, name) not in PLAIN:
            raise pickle.UnpicklingError(f"it asks to run {module}.{name}")
        return super().find_class(module, name)


def load_plain(path: Path) -> Any:
    """The object in a `.npy` file, if it is made of arrays, containers, numbers and text alone."""
    try:
        with path.open("rb") as file:
            npy.read_magic(file)
            npy.read_array_header_1_0(file)
            return np.asarray(_PlainUnpickler(file).load()).item()
    except (pickle.UnpicklingError, EOFError, ValueError) as error:
        raise InputError(f"{path}: not plain data ({error}). Get a clean copy.") from error

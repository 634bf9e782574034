"""Lets triton load into a process in which Mesa has drawn.

Mesa's software renderer makes its LLVM's symbols global. Triton's library holds another version of
LLVM under the same names, so the dynamic linker binds its calls to Mesa's, and it crashes while it
loads. Torch imports triton on first need, so the order of imports cannot prevent that.
"""

import ctypes
import os
import sys
from collections.abc import Sequence
from importlib.machinery import PathFinder

LIBRARY = "triton._C.libtriton"


def isolate_triton() -> None:
    """Has triton use its own LLVM, whenever it is imported. Nothing is loaded until then."""
    if hasattr(os, "RTLD_DEEPBIND") and _Preloader not in sys.meta_path:
        sys.meta_path.insert(0, _Preloader)


class _Preloader:
    """Opens triton's library just before Python does, which then finds it already linked."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: object = None) -> None:
        # Only beside another LLVM, since deep binding also bypasses a preloaded allocator.
        if name == LIBRARY and hasattr(ctypes.CDLL(None), "LLVMContextCreate"):
            spec = PathFinder.find_spec(name, path)
            if spec and spec.origin:
                try:
                    ctypes.CDLL(spec.origin, os.RTLD_NOW | os.RTLD_DEEPBIND)
                except OSError as error:  # Torch does without triton only on an ImportError.
                    raise ImportError(str(error), name=name) from error

"""Chooses the device and the precision from what the machine has."""

import ctypes
import platform

import torch

from composer.errors import InputError
from composer.recipe.schema import Hardware


def choose_device(hardware: Hardware) -> torch.device:
    if hardware.device == "cuda" and not torch.cuda.is_available():
        raise InputError("hardware.device is cuda, but torch finds no GPU. Set it to auto or cpu.")
    return torch.device("cuda" if hardware.device != "cpu" and torch.cuda.is_available() else "cpu")


def keep_freed_memory() -> None:
    """Stops glibc from returning each large tensor's pages, which can double a CPU step's time."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(trim_threshold, 2**29)
        mallopt(mmap_threshold, 2**25)


def uses_bf16(hardware: Hardware, device: torch.device) -> bool:
    """Native bf16 is several times as fast as fp32, and emulated bf16 far slower."""
    if hardware.precision != "auto":
        return hardware.precision == "bf16"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))

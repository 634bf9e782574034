"""Chooses the device and the precision from what the machine has."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from composer.system.errors import InputError


def device_named(name: str, gpu: int | None = None) -> torch.device:
    """`auto` takes a GPU if there is one. `gpu` becomes this process's own."""
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    device = torch.device(("cuda" if count else "cpu") if name == "auto" else name)
    if device.type == "cuda" and (wanted := gpu or device.index or 0) >= count:
        raise InputError(
            f"GPU {wanted} is asked for, counted from 0, and torch finds {count} here. "
            "Use the device cpu, or start no more processes than there are GPUs."
        )
    if device.type == "cuda" and gpu is not None:
        torch.cuda.set_device(gpu)
    return device


@contextmanager
def one_thread() -> Iterator[None]:
    """For episodes, which then repeat on any number of cores: threads change the rounding."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def uses_bf16(precision: str, device: torch.device) -> bool:
    """Native bf16 is several times as fast as fp32, and emulated bf16 far slower."""
    if precision != "auto":
        return precision == "bf16"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))

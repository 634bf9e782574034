"""Chooses the device and the precision from what the machine has."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from composer.system.errors import InputError

MOST_POLICIES_A_GPU = 4
"""Processes take turns on a GPU, so more of them would mainly take more of its memory."""
CUDA_PROCESS_BYTES = 2**30
"""Allowed for a process's CUDA context and activations, beside its weights."""


def device_named(name: str, gpu: int | None = None) -> torch.device:
    """The device for `auto`, `cpu`, `cuda` or `mps`. `auto` takes a GPU if there is one.

    `gpu` is given by one of several training processes, and becomes its own CUDA device.
    """
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    is_alone = gpu is None and not torch.distributed.is_initialized()
    has_mps = is_alone and torch.backends.mps.is_available()
    if name == "auto":
        name = "cuda" if count else "mps" if has_mps else "cpu"
    device = torch.device(name)
    if device.type == "mps" and not has_mps:
        reason = "torch finds no Apple GPU here" if is_alone else "it serves only one process"
        raise InputError(f"The device mps is asked for, and {reason}. Use the device cpu.")
    if device.type == "cuda" and (wanted := gpu or device.index or 0) >= count:
        raise InputError(
            f"GPU {wanted} is asked for, counted from 0, and torch finds {count} here. "
            "Use the device cpu, or start no more processes than there are GPUs."
        )
    if device.type == "cuda" and gpu is not None:
        torch.cuda.set_device(gpu)
    return device


def processes_that_fit(wanted: int, device: torch.device, weight_bytes: int) -> int:
    """How many of `wanted` processes should each load weights of this size. One always may."""
    if device.type == "cpu":
        return wanted
    most = MOST_POLICIES_A_GPU
    if device.type == "cuda":
        torch.cuda.empty_cache()  # What training has freed, this process would still hold.
        free, _ = torch.cuda.mem_get_info(device)
        most = min(most, max(1, free // (weight_bytes + CUDA_PROCESS_BYTES)))
    return min(wanted, most)


@contextmanager
def one_thread() -> Iterator[None]:
    """Limits torch to one thread. Threads change the rounding, and so an episode's course."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def uses_bf16(precision: str, device: torch.device) -> bool:
    """Whether to train in bf16. It is several times as fast where native, and slower elsewhere."""
    if precision != "auto":
        return precision == "bf16"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))

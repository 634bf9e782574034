"""Chooses the device and the precision from what the machine has."""

import torch

from composer.errors import InputError
from composer.recipe.schema import Hardware


def choose_device(hardware: Hardware) -> torch.device:
    if hardware.device == "cuda" and not torch.cuda.is_available():
        raise InputError("hardware.device is cuda, but torch finds no GPU. Set it to auto or cpu.")
    return torch.device("cuda" if hardware.device != "cpu" and torch.cuda.is_available() else "cpu")


def uses_bf16(hardware: Hardware, device: torch.device) -> bool:
    """Native bf16 is several times as fast as fp32, and emulated bf16 far slower."""
    if hardware.precision != "auto":
        return hardware.precision == "bf16"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))

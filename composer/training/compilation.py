"""Compiles the parts of a policy that hold its arithmetic, for the length of a stage."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn

from perception.encoders import Encoder
from skills.layers import EncoderLayer
from skills.trunks.transformer import Block
from skills.trunks.unet import Residual

REGIONS = (Encoder, EncoderLayer, Block, Residual)
"""The modules to compile. They have fixed shapes, and alike ones are compiled only once."""
MOST_SHAPES = 64
"""The most compilations of one kind of region. A U-Net needs more than torch's default."""


@contextmanager
def compiled(policy: nn.Module) -> Iterator[None]:
    regions = [module for module in policy.modules() if isinstance(module, REGIONS)]
    for module in regions:
        module.compile(dynamic=False)
    try:
        with torch._dynamo.config.patch(recompile_limit=MOST_SHAPES):
            yield
    finally:
        for module in regions:  # Acting has other shapes, and would wait to compile them.
            module._compiled_call_impl = None
